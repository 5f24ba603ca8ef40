"""Trains a PyTorch model on a stream: python torch_loop.py X.npy Y.npy"""

import sys

import glmfeed
import torch


def train(features: str, labels: str) -> float:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    batches = glmfeed.stream(
        features,
        labels=labels,
        batch_rows=256,
        shuffle=True,
        producers=2,
        pin_memory=device.type == "cuda",
    )
    model = torch.nn.LazyLinear(1, device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(5):  # Each loop over the stream is an epoch, in another order.
        total = 0.0
        for batch in batches:
            x, y = (torch.from_dlpack(batch[name]).to(device, torch.float32) for name in "xy")
            loss = torch.nn.functional.mse_loss(model(x.flatten(1))[:, 0], y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(y)
    return total / batches.rows


if __name__ == "__main__":
    print(train(*sys.argv[1:]))
