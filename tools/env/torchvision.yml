# SGLang and IBM's plug-in import it. It goes in alone, beside python.yml's torch.
channels: [conda-forge]
dependencies:
  - torchvision=0.28=cpu_py311*
