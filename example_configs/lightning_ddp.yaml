# Two processes. Five validation cases do not divide by two, and each still counts once.
#   python -m aortaseg_callbacks.demo.cli fit --config example_configs/lightning_ddp.yaml
seed_everything: 0
data: {val_cases: 5}
trainer:
  accelerator: cpu  # or gpu
  devices: 2
  strategy: ddp
  max_epochs: 10
  callbacks:
    - class_path: aortaseg_callbacks.AortaCheckpoint
