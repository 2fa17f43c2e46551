import numpy as np
import pytest

from sigvox import SigvoxError, mri
from sigvox.mri.fourier import to_image, to_kspace
from sigvox.mri.sampling import PATTERNS, check_centred, present


def test_lines_keep_the_peak_and_their_count():
    for seed in range(20):
        lines = mri.make_mask("line1d", (8, 180), 3, seed=seed)[0]
        assert lines[89:92].all() and lines.sum() == 60


def test_regular_sampling_takes_a_fractional_acceleration():
    assert mri.make_mask("regular", (8, 200), 2.5).mean() == 0.4


@pytest.mark.parametrize("pattern", PATTERNS)
def test_only_a_mask_in_the_ffts_order_is_refused(pattern):
    for seed in range(50):
        check_centred(mask := mri.make_mask(pattern, (96, 256), 3, seed=seed))
    if pattern in ("vd2d", "line1d"):
        with pytest.raises(SigvoxError, match="densest in its corners"):
            mri.reconstruct(mri.simulate(coils=2, shape=(96, 256)), mask=np.fft.ifftshift(mask))


def test_what_a_pair_of_ffts_leaves_of_zeros_is_not_a_sample():
    full, mask = mri.simulate(coils=4, shape=(64, 80), snr=200).samples[0], mri.make_mask("regular", (64, 80), 2, 12)
    assert present(full).all()
    np.testing.assert_array_equal(present(to_kspace(to_image(full * mask))), mask)
    smooth = np.exp(-np.add.outer(*[np.linspace(-5, 5, 64) ** 2] * 2))[None] + 0j
    assert present(smooth).all()
