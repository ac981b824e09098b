from cornac.data import Dataset
from cornac.models import VAECF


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
