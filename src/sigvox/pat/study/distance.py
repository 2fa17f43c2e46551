"""How unlike the training images an image is."""

import numpy as np
from scipy import ndimage


def features(image: np.ndarray) -> list[float]:
    """Edge content, largest gradient, high-frequency share and spectral centroid; then the area, thickness and
    component count of the support at half the peak."""
    gradient, power = np.hypot(*np.gradient(image)), abs(np.fft.fft2(image)) ** 2
    k = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    support = image >= image.max() / 2
    return [
        gradient.sum() / image.sum(),
        gradient.max(),
        power[k > 0.25].sum() / power.sum(),
        (k * power).sum() / power.sum(),
        support.mean(),
        2 * ndimage.distance_transform_edt(support).max(),
        ndimage.label(support)[1],
    ]


def distances(images: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Mahalanobis's, of each image's features from the training set's."""
    known = np.array([features(image) for image in training])
    offsets = (np.array([features(image) for image in images]) - known.mean(0)) / (known.std(0) + 1e-12)
    covariance = np.cov((known / (known.std(0) + 1e-12)).T)
    return np.sqrt(np.einsum("ni,ij,nj->n", offsets, np.linalg.pinv(covariance), offsets))
