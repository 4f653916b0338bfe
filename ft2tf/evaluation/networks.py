"""The pretrained networks behind LPIPS, FID and CSIM. A failure to load one is recorded, not raised."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ft2tf import hub
from ft2tf.errors import FT2TFError, summarize_error
from ft2tf.evaluation.metrics import Scores, split_into_batches
from ft2tf.evaluation.weights import download_weights
from ft2tf.hub import DownloadOptions
from ft2tf.media.source import check_input, expand_home

FRECHET_METRICS = ("fid", "dinov2_distance")
ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
ALEXNET_SHA256 = "7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02"
INCEPTION_URL = (
    "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth"
)
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
INSTALL_HINT = "Install ft2tf's eval extra: pip install '.[eval]'."
DINOV2, DINOV2_SIZE = "facebook/dinov2-small", 112  # pixels, 8 of its patches; a crop has no more detail
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ARCFACE_SIZE = 112
# Crops are already aligned, so one fixed map puts the eyes where ArcFace expects them: (38, 52) and (74, 52).
CROP_TO_ARCFACE = np.array([[1.0, 0, 8], [0, 1.0, 24]])

# Takes batches, uint8 (N, 3, 96, 96). For LPIPS, two of them to distances (N,); for the others, one to features (N, D).
Network = Callable[..., Tensor]


@dataclass(frozen=True)
class MetricNetworks:
    loaded: dict[str, Network] = field(default_factory=dict)  # by the name of its metric
    missing: dict[str, str] = field(default_factory=dict)  # why each other one is not computed

    @classmethod
    def load(
        cls, device: torch.device, options: DownloadOptions, arcface: str | None = None, dinov2: bool = False
    ) -> MetricNetworks:
        loaders = {
            "lpips": partial(load_lpips, device),
            "fid": partial(load_inception, device),
            "csim": partial(load_arcface, arcface),
        }
        if dinov2:
            loaders["dinov2_distance"] = partial(load_dinov2, device)
        networks = cls()
        for name, loader in loaders.items():
            try:
                networks.loaded[name] = loader(options)
            except FT2TFError as error:
                networks.missing[name] = str(error)
        return networks

    @classmethod
    def create_disabled(cls) -> MetricNetworks:
        return cls(missing=dict.fromkeys(("lpips", "fid", "csim"), "Pretrained networks were disabled."))

    @torch.inference_mode()
    def extract_features(self, faces: np.ndarray) -> dict[str, Tensor]:
        """Return each feature network's (T, D), for uint8 (T, 96, 96, 3)."""
        extractors = {name: network for name, network in self.loaded.items() if name != "lpips"}
        return {
            name: torch.cat([extract(batch).cpu() for batch in split_into_batches(faces)])
            for name, extract in extractors.items()
        }

    @torch.inference_mode()
    def compute_scores(
        self, faces: np.ndarray, real: np.ndarray, features: dict[str, Tensor], real_features: dict[str, Tensor]
    ) -> Scores:
        """Return the mean over frames of LPIPS and CSIM, from generated and real faces and their features."""
        scores: Scores = {}
        if distance := self.loaded.get("lpips"):
            scores["lpips"] = float(
                torch.cat(list(map(distance, split_into_batches(faces), split_into_batches(real), strict=True))).mean()
            )
        if "csim" in self.loaded:
            scores["csim"] = float(functional.cosine_similarity(features["csim"], real_features["csim"]).mean())
        return scores


def load_lpips(device: torch.device, options: DownloadOptions) -> Network:
    """Build torchmetrics' LPIPS network, and load both of its weight files here.

    torchmetrics ships alex.pth in the pre-1.6 format, which its own `torch.load` call rejects as of torch 2.16.
    """
    with _translate_load_errors("AlexNet", "torchvision"):
        from torchmetrics.functional.image import lpips

        network = lpips._LPIPS(pretrained=False, net="alex", pnet_rand=True)
        alexnet = torch.load(download_weights(ALEXNET_URL, ALEXNET_SHA256, options), "cpu", weights_only=False)
        backbone_keys = network.net.state_dict()  # "slice2.3.weight" is torchvision's "features.3.weight"
        network.net.load_state_dict({key: alexnet[f"features.{key.partition('.')[2]}"] for key in backbone_keys})
        # This file is part of the installed torchmetrics, and as trusted as its code.
        linear = torch.load(Path(lpips.__file__).parent / "lpips_models/alex.pth", "cpu", weights_only=False)
        for index, layer in enumerate(network.lins):
            layer.load_state_dict({key: linear[f"lin{index}.{key}"] for key in layer.state_dict()})
    network.to(device)
    return lambda faces, real: network(faces.to(device) / 255, real.to(device) / 255, normalize=True).flatten()


def load_inception(device: torch.device, options: DownloadOptions) -> Network:
    with _translate_load_errors("Inception", "torch-fidelity"):
        import torch_fidelity  # noqa: F401 - fails before the download if it is not installed
        from torchmetrics.image.fid import FrechetInceptionDistance

        path = str(download_weights(INCEPTION_URL, INCEPTION_SHA256, options))
        # Published FID values use TensorFlow 1's bilinear resize, which torchmetrics selects by `antialias=False`.
        metric = FrechetInceptionDistance(feature=2048, feature_extractor_weights_path=path, antialias=False)
    network = metric.inception.to(device)
    return lambda faces: network(faces.to(device))


def load_arcface(source: str | None, options: DownloadOptions) -> Network:
    """Load an ONNX model in InsightFace's form: RGB (N, 3, 112, 112) in -1..1 to embeddings. It runs on the CPU."""
    import onnxruntime

    if source is None:
        raise FT2TFError("No ArcFace model was named. Give one with --arcface.")
    path, session_options = _resolve_arcface_file(source, options), onnxruntime.SessionOptions()
    session_options.log_severity_level = 4
    session_options.intra_op_num_threads = torch.get_num_threads()

    def extract_features(faces: Tensor) -> Tensor:
        inputs = (_preprocess_arcface(face) for face in faces.permute(0, 2, 3, 1).numpy())
        name = session.get_inputs()[0].name  # many exports take only one face at a time
        return torch.from_numpy(np.stack([session.run(None, {name: each})[0].ravel() for each in inputs]))

    try:
        session = onnxruntime.InferenceSession(path, session_options, providers=["CPUExecutionProvider"])
        extract_features(torch.zeros(1, 3, ARCFACE_SIZE, ARCFACE_SIZE, dtype=torch.uint8))
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise FT2TFError(f"{source} is not an ONNX model that takes faces of shape (1, 3, 112, 112).") from error
    return extract_features


def load_dinov2(device: torch.device, options: DownloadOptions) -> Network:
    from transformers import Dinov2Model

    with hub.open_model_directory(DINOV2, options) as directory:
        network = Dinov2Model.from_pretrained(directory, use_safetensors=True, device_map=device).eval()
    mean, std = (torch.tensor(each, device=device)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_STD))

    def extract_features(faces: Tensor) -> Tensor:
        pixels = functional.interpolate(faces.to(device) / 255, DINOV2_SIZE, mode="bicubic")
        return network((pixels - mean) / std).pooler_output

    return extract_features


def _resolve_arcface_file(source: str, options: DownloadOptions) -> Path:
    """`source` is a file, OWNER/REPOSITORY, or OWNER/REPOSITORY/FILE."""
    parts = source.split("/", 2)
    if expand_home(source).exists() or len(parts) == 1 or parts[0] in ("", ".", "..", "~") or parts[0].endswith(":"):
        return check_input(source)
    filename = parts[2] if len(parts) == 3 else "model.onnx"
    return hub.download_file("/".join(parts[:2]), filename, f"{source}, which is not a local file either", options)


def _preprocess_arcface(face: np.ndarray) -> np.ndarray:
    aligned = cv2.warpAffine(face, CROP_TO_ARCFACE, (ARCFACE_SIZE, ARCFACE_SIZE), borderMode=cv2.BORDER_REPLICATE)
    return aligned.transpose(2, 0, 1)[None] / np.float32(127.5) - 1


@contextmanager
def _translate_load_errors(network: str, package: str) -> Iterator[None]:
    try:
        yield
    except FT2TFError:
        raise
    except ImportError as error:
        raise FT2TFError(f"It needs {package}, which is not installed. {INSTALL_HINT}") from error
    except Exception as error:  # a failed download, or a torchvision built for another torch
        cause = f"{type(error).__name__}: {summarize_error(error)}"
        raise FT2TFError(f"{network}'s weights could not be loaded ({cause}).") from error
