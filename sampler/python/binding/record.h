// A class of results, which has a repr that lists its fields, and pickles.

#ifndef KBT_SAMPLER_PYTHON_BINDING_RECORD_H_
#define KBT_SAMPLER_PYTHON_BINDING_RECORD_H_

#include <functional>
#include <memory>
#include <type_traits>

#include "nanobind/stl/pair.h"
#include "sampler/python/binding/bindings.h"
#include "sampler/results.h"

namespace kbt::python {

// A pickle holds this number, and a dict of the fields.
inline constexpr int kRecordFormat = 1;

inline void CheckRecordFormat(int version) {
  if (version != kRecordFormat) Throw("this kbt cannot read a result of version ", version);
}

// What a field is in a pickle, where that is not what it is in C++.
template <class T>
auto ToState(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return static_cast<int>(value);
  } else {
    return value;
  }
}
inline auto ToState(const std::vector<TokenLogprob>& entries) {
  std::vector<std::pair<Token, double>> pairs;
  pairs.reserve(entries.size());
  for (const auto& [id, logprob] : entries) pairs.emplace_back(id, logprob);
  return pairs;
}

template <class T>
void FromState(nb::handle state, T& value) {
  value = static_cast<T>(nb::cast<decltype(ToState(value))>(state));
}
inline void FromState(nb::handle state, std::vector<TokenLogprob>& entries) {
  for (const auto& [id, logprob] : nb::cast<std::vector<std::pair<Token, double>>>(state))
    entries.push_back({id, logprob});
}

inline nb::str Describe(nb::handle self) { return nb::str(Convert("describe", self)); }

template <class T>
class Record {
 public:
  Record(nb::module_& module, const char* name, const char* doc) : class_(module, name, doc) {
    class_.def("__repr__", Describe)
        .def("__getstate__",
             [fields = fields_](const T& self) {
               nb::dict state;
               for (const Pickled& field : *fields) state[field.name] = field.get(self);
               return State(kRecordFormat, state);
             })
        .def("__setstate__", [fields = fields_](T& self, const State& state) {
          CheckRecordFormat(state.first);
          T value = {};
          for (const Pickled& field : *fields) {
            if (state.second.contains(field.name)) field.set(state.second[field.name], value);
          }
          new (&self) T(std::move(value));
        });
  }

  template <class Value, class Base>
  Record& Field(const char* name, Value Base::* member, const char* doc = "") {
    class_.def_ro(name, member, doc);
    return Pickle(name, member);
  }

  // One that Python sees as `view` makes it.
  template <class Value, class Base, class View>
  Record& Field(const char* name, Value Base::* member, View view, const char* doc) {
    class_.def_prop_ro(
        name, [=](const T& self) { return view(self.*member); }, nb::rv_policy::automatic, doc);
    return Pickle(name, member);
  }

  template <class Item>
  Record& Array(const char* name, std::vector<Item> T::* member, const char* doc = "") {
    return Field(name, member, ToNumPy<Item>, doc);
  }

  template <class... Arguments>
  Record& Method(const Arguments&... arguments) {
    class_.def(arguments...);
    return *this;
  }

  nb::class_<T>& bound() { return class_; }

 private:
  using State = std::pair<int, nb::typed<nb::dict, nb::str, nb::any>>;

  struct Pickled {
    const char* name;
    std::function<nb::object(const T&)> get;
    std::function<void(nb::handle, T&)> set;
  };

  template <class Value, class Base>
  Record& Pickle(const char* name, Value Base::* member) {
    fields_->push_back(
        {name, [=](const T& self) { return nb::cast(ToState(self.*member), nb::rv_policy::copy); },
         [=](nb::handle state, T& self) { FromState(state, self.*member); }});
    return *this;
  }

  nb::class_<T> class_;
  std::shared_ptr<std::vector<Pickled>> fields_ = std::make_shared<std::vector<Pickled>>();
};

}  // namespace kbt::python

#endif  // KBT_SAMPLER_PYTHON_BINDING_RECORD_H_
