import sys
from pathlib import Path

from cornac.data import Dataset
from cornac.models import EASE, VAECF


def mult_vae(x, hidden, latent, epochs, batch_size):
    entries = x.tocoo()
    data = Dataset.from_uir(list(zip(entries.row, entries.col, entries.data, strict=True)))

    def fit():
        return VAECF(
            k=latent,
            autoencoder_structure=[hidden],
            n_epochs=epochs,
            batch_size=batch_size,
            beta=0.2,
        ).fit(data)

    return fit, None


if __name__ == "__main__":  # saves EASE for Cornac's own server
    with Path(sys.argv[1]).open() as file:
        pairs = [(*line.strip().split(","), 1) for line in list(file)[1:]]
    EASE("EASE", lamb=500, posB=False, verbose=False).fit(Dataset.from_uir(pairs)).save(
        sys.argv[2], save_trainset=True
    )
