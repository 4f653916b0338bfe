from types import SimpleNamespace

import numpy as np
import torch

from ft2tf.face import landmarks as mesh
from ft2tf.face.mouth import get_crop_coordinates
from ft2tf.model.teeth import COLUMNS, EDGE_ROW, MouthTextures
from ft2tf.training.live.teeth import MIN_ROWS, fit_teeth_model

TOOTH_WIDTH = 0.1  # eye spans


def fit_to_smiles(shifts, lip_gap=0.18):
    """Each still has a curved row of teeth, moved sideways by its shift, above a row of lower teeth."""
    u, v = get_crop_coordinates()
    edge = 0.03 - 0.5 * u**2

    def draw_crop(shift):
        crop = np.where(((v < edge) | (v > edge + 0.02))[..., None], (220, 210, 190), (120, 40, 40)).astype(np.uint8)
        crop[(v < edge) & ((u - shift + 0.004) % TOOTH_WIDTH < 0.008)] = 170, 160, 145
        return crop

    rest = np.zeros((478, 3), np.float32)
    rest[mesh.UPPER_EDGE, 0] = rest[mesh.LOWER_EDGE, 0] = np.linspace(-0.33, 0.33, 11)
    shape = rest.copy()
    shape[mesh.UPPER_INNER, 1], shape[mesh.LOWER_INNER, 1] = -lip_gap / 2, lip_gap / 2
    arrays = {"poses": np.eye(3, 4, dtype=np.float32)[None] * 160, "shapes": shape[None]}
    data = SimpleNamespace(
        read_array=lambda item, name: arrays[name],
        read_images=lambda item, *_: draw_crop(item.shift)[None],
        read_annotations=lambda item: SimpleNamespace(rest=rest, light=np.ones(7)),
    )
    textures = MouthTextures(has_learned_teeth=True).requires_grad_(False)
    items = [SimpleNamespace(is_still=True, has_images=True, eye_span=160, shift=shift) for shift in shifts]
    fit_teeth_model(textures, data, items)
    return textures


def test_mean_row_is_straight_and_keeps_the_gaps_of_unaligned_stills():
    mean = fit_to_smiles(np.linspace(-0.02, 0.02, MIN_ROWS)).components[0, :, :, COLUMNS - 41 : COLUMNS + 40]
    assert mean[3, EDGE_ROW - 4].min() > 0.9 and mean[3, EDGE_ROW + 4].max() < 0.1
    assert mean[1, EDGE_ROW - 10].min() < 0.88  # without alignment, each gap would keep a sixth of its 0.24


def test_too_few_smiles_leave_the_template():
    for textures in fit_to_smiles([0] * (MIN_ROWS - 1)), fit_to_smiles([0] * MIN_ROWS, lip_gap=0.05):
        assert torch.equal(textures(200, variant=3), textures(200))


def test_packaged_teeth_differ_between_variants(pipe):
    first, repeated, second = (pipe.model.mouth_decoder.textures(200, variant) for variant in (1, 1, 2))
    assert torch.equal(first, repeated) and (first - second)[0].abs().mean() > 0.005
