# The 23 labels of AortaSeg24, of which 13 are branches. The demo's network is far too small to learn them all.
#   python -m aortaseg_callbacks.demo.cli fit --config example_configs/lightning_aortaseg24.yaml
seed_everything: 0
model: {classes: 24}
data: {binary: false}
trainer:
  max_epochs: 10
  callbacks:
    - class_path: aortaseg_callbacks.AortaCheckpoint
      init_args:
        config:
          preset: aortaseg24
          score_branch_weight: 0.2
