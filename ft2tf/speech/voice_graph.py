"""A Piper ONNX graph, rewritten so that it reports its durations and takes its noise and speed as inputs."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from piper_tts import PiperConfig
from piper_tts.const import BOS, EOS, PAD

MAX_TIME_COMPRESSION = 1.4  # more would skip short phonemes, so Piper's `length_scale` supplies the remainder
NOISE_LENGTH = 32_771  # a prime, so that the noise does not repeat in step with any tensor's rows


class VoiceGraph:
    def __init__(self, path: Path, config: PiperConfig) -> None:
        model = onnx.load(path, load_external_data=False)
        _expose_durations(model.graph)
        _add_noise_input(model.graph)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # The higher levels double the time to load, and do not make this graph faster.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.enable_mem_pattern = False  # it keeps a plan for each input length that it has seen
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # rendering needs the idle cores
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._config = config

    def run(self, ipa: str, speeds: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the audio, float32 (N,), and the start and end in seconds (C, 2) that Piper gives each character.

        `speeds` (C,) has a speed for each character.
        """
        config = self._config
        ids, positions = self._encode_ipa(ipa)
        remainder = max(speeds.min() / MAX_TIME_COMPRESSION, 1)
        length_scale = config.length_scale / remainder
        character_indices = np.searchsorted(positions[:, 0], range(len(ids)), "right") - 1
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([config.noise_scale, length_scale, config.noise_w_scale], np.float32),
            "speed": (speeds.take(character_indices, mode="clip") / remainder).astype(np.float32),
            "noise": np.random.default_rng(int(seed) % 2**64).standard_normal(NOISE_LENGTH, np.float32),
        }
        if config.num_speakers > 1:
            inputs["sid"] = np.array([config.default_speaker_id], np.int64)
        samples, hops = self._session.run(None, inputs)
        times = np.concatenate([[0], np.cumsum(hops)]) * config.hop_length / config.sample_rate
        return samples.ravel(), times[positions]

    def _encode_ipa(self, ipa: str) -> tuple[list[int], np.ndarray]:
        """Return Piper's ids, with a pad after each phoneme, and each character's (C, 2) span of ids."""
        id_map = self._config.phoneme_id_map
        clusters = sorted(("".join(cluster) for cluster in self._config.vowel_clusters or ()), key=len, reverse=True)
        ids = [*id_map[BOS], *id_map[PAD]]
        positions: list[tuple[int, int]] = []
        while (index := len(positions)) < len(ipa):
            phoneme = next((cluster for cluster in clusters if ipa.startswith(cluster, index)), ipa[index])
            phoneme_ids = id_map.get(phoneme, ())  # as in Piper, a mark without an id is skipped
            positions += [(len(ids), len(ids) + len(phoneme_ids))] * len(phoneme)
            ids += [*phoneme_ids, *id_map[PAD]] if phoneme_ids else []
        return [*ids, *id_map[EOS]], np.array(positions)


def _expose_durations(graph: onnx.GraphProto) -> None:
    """Speed applies after each duration is rounded up to whole hops. That rounding absorbs `length_scale`."""
    (rounding,) = (node for node in graph.node if node.op_type == "Ceil")
    durations, rounding.output[0] = rounding.output[0], "whole_hops"
    graph.input.append(helper.make_tensor_value_info("speed", TensorProto.FLOAT, [None]))
    graph.node.append(helper.make_node("Div", ["whole_hops", "speed"], [durations]))  # onnxruntime sorts the nodes
    del graph.output[1:]
    graph.output.append(onnx.ValueInfoProto(name=durations))


def _add_noise_input(graph: onnx.GraphProto) -> None:
    """The graph's own generators cannot be seeded for one call. The input repeats as often as a tensor needs."""
    graph.input.append(helper.make_tensor_value_info("noise", TensorProto.FLOAT, [NOISE_LENGTH]))
    for name, value in {"zero": 0, "one": 1, "length": NOISE_LENGTH}.items():
        graph.initializer.append(helper.make_tensor(f"noise/{name}", TensorProto.INT64, [], [value]))
    for node in [node for node in graph.node if node.op_type == "RandomNormalLike"]:
        template, output = node.input[0], node.output[0]
        steps = [
            helper.make_node("Size", [template], [f"{output}/size"]),
            helper.make_node("Range", ["noise/zero", f"{output}/size", "noise/one"], [f"{output}/range"]),
            helper.make_node("Mod", [f"{output}/range", "noise/length"], [f"{output}/index"]),
            helper.make_node("Gather", ["noise", f"{output}/index"], [f"{output}/flat"]),
            helper.make_node("Shape", [template], [f"{output}/shape"]),
        ]
        graph.node.extend(steps)
        node.CopyFrom(helper.make_node("Reshape", [f"{output}/flat", f"{output}/shape"], [output]))
