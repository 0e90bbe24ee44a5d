"""The processor time of a training step of the demo's network with VesselLoss, against one with DiceCELoss."""

import time

import numpy as np
import torch

from .loss_training import BATCH, LOSSES, PATCH, new_network


def main() -> None:
    torch.set_num_threads(1)
    network, image = new_network(), torch.randn(BATCH, 1, PATCH, PATCH, PATCH)
    optimizer, label = torch.optim.Adam(network.parameters()), torch.zeros_like(image)
    label[..., 10:22, 10:22, :] = 1
    seconds: dict[str, list[float]] = {"dice_ce": [], "vessel_loss": []}
    for _ in range(40):
        for loss, steps in seconds.items():
            start = time.process_time()
            optimizer.zero_grad()
            LOSSES[loss](network(image), label, label).backward()
            optimizer.step()
            steps.append(time.process_time() - start)
    print(f"A step takes {np.median(seconds['vessel_loss']) / np.median(seconds['dice_ce']):.2f} times as long.")


if __name__ == "__main__":
    main()
