"""No recommender library: the usual way with pandas or PyTorch, and the arithmetic floor."""

import numpy as np
import pandas as pd
from harness import QUIET_TRAINER, best_unseen


def read(path):
    def run():
        frame = pd.read_csv(path)
        return pd.factorize(frame["user"]), pd.factorize(frame["item"])

    return run, None


def ease(x, l2, judged):
    """n^3 operations as matrix products, which is what inverting n x n takes at the least."""
    side = 4000
    rows = round(x.shape[1] ** 3 / (2 * side**2))
    square, out = np.ones((side, side), np.float32), np.empty((side, side), np.float32)
    sizes = [min(side, rows - start) for start in range(0, rows, side)]
    return lambda: [np.matmul(square[:size], square, out=out[:size]) for size in sizes], None


def mult_vae(x, hidden, latent, epochs, batch_size, judged=True, learning_rate=1e-3, anneal=10):
    """The paper's network on rows made dense."""
    import torch
    from torch import nn

    users, items = x.shape

    def rows(which):
        return torch.from_numpy(x[which].toarray())

    def fit():
        torch.manual_seed(0)
        encoder = nn.Sequential(
            nn.Dropout(0.5), nn.Linear(items, hidden), nn.Tanh(), nn.Linear(hidden, 2 * latent)
        )
        decoder = nn.Sequential(nn.Linear(latent, hidden), nn.Tanh(), nn.Linear(hidden, items))
        optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], learning_rate)
        for epoch in range(epochs):
            order = torch.randperm(users).numpy()
            for start in range(0, users, batch_size):
                batch = rows(order[start : start + batch_size])
                mean, log_variance = encoder(nn.functional.normalize(batch)).chunk(2, 1)
                scores = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
                divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2
                beta = 0.2 * min(1, (epoch + start / users) / anneal)
                optimiser.zero_grad()
                (beta * divergence - (scores.log_softmax(1) * batch).sum(1)).mean().backward()
                optimiser.step()
        return encoder.eval(), decoder

    @torch.no_grad()
    def lists(network):
        encoder, decoder = network
        return best_unseen(
            x,
            lambda a, b: decoder(
                encoder(nn.functional.normalize(rows(slice(a, b))))[:, :latent]
            ).numpy(),
        )

    return fit, lists if judged else None


def vae_to_quality(x, hidden, latent, epochs):
    return mult_vae(x, hidden, latent, epochs, batch_size=500)


def lightning(x, hidden, epochs, batch_size):
    """CDAE as tutorials write it: a DataLoader that makes one row dense at each fetch."""
    import torch
    from lightning.pytorch import LightningModule, Trainer
    from torch import nn

    class CSR(torch.utils.data.Dataset):
        def __len__(self):
            return x.shape[0]

        def __getitem__(self, user):
            return user, torch.from_numpy(x[user].toarray()[0])

    class Network(LightningModule):
        def __init__(self):
            super().__init__()
            self.users = nn.Embedding(x.shape[0], hidden)
            self.encoder = nn.Sequential(nn.Dropout(0.5), nn.Linear(x.shape[1], hidden))
            self.decoder = nn.Sequential(nn.Sigmoid(), nn.Linear(hidden, x.shape[1]))

        def training_step(self, batch):
            users, rows = batch
            scores = self.decoder(self.encoder(rows) + self.users(users))
            return nn.functional.binary_cross_entropy_with_logits(scores, rows)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.01)

    loader = torch.utils.data.DataLoader(CSR(), batch_size, shuffle=True)
    return lambda: Trainer(max_epochs=epochs, **QUIET_TRAINER).fit(Network(), loader), None
