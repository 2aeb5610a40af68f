"""Adds keys to a GGUF file, which llama.cpp's converter would not write."""

import gguf


def add_keys(path, keys):
    reader, draft = gguf.GGUFReader(path), path.with_suffix(".new")
    writer = gguf.GGUFWriter(draft, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types[:2])
    for name, value in keys.items():
        writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(path)
