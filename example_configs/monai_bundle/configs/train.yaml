# A MONAI bundle that trains on phantoms and keeps the best epoch. Run it again to resume.
#   python -m monai.bundle run --config_file example_configs/monai_bundle/configs/train.yaml \
#       --meta_file example_configs/monai_bundle/configs/metadata.json
imports:
  - $import torch
  - $from aortaseg_callbacks.demo import data
output_dir: bundle_output
epochs: 10
cases: 12
device: $torch.device('cuda' if torch.cuda.is_available() else 'cpu')

network_def:
  _target_: UNet
  spatial_dims: 3
  in_channels: 1
  out_channels: 2
  channels: [8, 16, 32]
  strides: [2, 2]
  num_res_units: 1
  norm: batch
network: $@network_def.to(@device)
optimizer: {_target_: torch.optim.Adam, params: $@network.parameters(), lr: 0.01}

aorta:
  _target_: aortaseg_callbacks.AortaMetricsHandler
  config: {structures: {aorta: 1}}
  out: "@output_dir"

evaluator:
  _target_: SupervisedEvaluator
  device: "@device"
  network: "@network"
  val_data_loader: {_target_: DataLoader, dataset: "$data.phantom_cases(range(500, 502))"}
  inferer: {_target_: SlidingWindowInferer, roi_size: [64, 64, 96]}
  key_val_metric: {val_score: "@aorta"}
  val_handlers:
    - {_target_: StatsHandler, iteration_log: false}

trainer:
  _target_: SupervisedTrainer
  device: "@device"
  max_epochs: "@epochs"
  network: "@network"
  optimizer: "@optimizer"
  train_data_loader: $data.patch_loader(data.phantom_cases(range(@cases)), repeats=3)
  loss_function: {_target_: DiceCELoss, to_onehot_y: true, softmax: true, batch: true}
  train_handlers:
    - {_target_: ValidationHandler, validator: "@evaluator", interval: 1}

initialize:
  - $monai.utils.set_determinism(0)
run:
  - $@aorta.keep_best(@trainer, dict(network=@network, optimizer=@optimizer), resume=True)
  - $@trainer.run()
