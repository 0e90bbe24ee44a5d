# One binary mask per case. The branches are found in the reference.
#   python -m aortaseg_callbacks.demo.cli fit --config example_configs/lightning_binary.yaml
seed_everything: 0
trainer:
  max_epochs: 10
  callbacks:
    - class_path: aortaseg_callbacks.AortaCheckpoint
      init_args:
        save_top_k: 2
        config:
          structures: {aorta: 1}
    - class_path: EarlyStopping
      init_args: {monitor: val_score, mode: max, patience: 5}
