# A binary test set, with the metrics that papers report, as MedPy computes them.
#   aortaseg-metrics evaluate PRED REF --out results --config example_configs/evaluate_paper.yaml
structures: {aorta: any}
metrics: [dice, iou, precision, recall, hd95, assd, nsd, ravd, cldice, branch_detection_rate, branch_connected_rate, score]
convention: medpy
nsd_tolerance_mm: 1.0
averages: [pooled]
