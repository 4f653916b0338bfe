"""Random acoustic conditions, applied to a batch on the training device. Signals are (B, N) at SPEECH_RATE."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ft2tf.units import SPEECH_RATE

SNR_RANGE = (0.0, 28.0)  # dB
LEVEL_RANGE = (-55.0, -12.0)  # dBFS
# The probability of each condition, at a `strength` of 1.
BACKGROUND_RATE, REVERBERATION_RATE, EQUALIZER_RATE, BAND_LIMIT_RATE, CLIPPING_RATE = 0.55, 0.25, 0.6, 0.2, 0.1
MUSIC_RATE, COLORED_NOISE_RATE = 0.35, 0.2  # of backgrounds; the others are recordings
MUSIC_VOICES, MUSIC_HARMONICS, WAVETABLE_SIZE, MAX_NOTES = 5, 24, 512, 40


def resample(signals: Tensor, length: int) -> Tensor:
    return torch.fft.irfft(torch.fft.rfft(signals.float()), length) * (length / signals.shape[1])


def augment_audio(speech: Tensor, backgrounds: Tensor, strength: float) -> Tensor:
    """Mix and distort. Rows of `speech` that are all zero become music, noise or silence."""
    (size, length), device = speech.shape, speech.device

    def draw(low: float = 0.0, high: float = 1.0) -> Tensor:
        return torch.empty(size, 1, device=device).uniform_(low, high)

    frequencies = torch.fft.rfftfreq(length, 1 / SPEECH_RATE, device=device)
    noise = _filter(torch.randn_like(speech), (frequencies + 30) ** draw(-1.2, 0.2))
    kind, backgrounds = draw(), resample(backgrounds, length)
    backgrounds = torch.where(draw() < 0.25, backgrounds.flip(1), backgrounds)
    backgrounds = torch.where(kind < MUSIC_RATE + COLORED_NOISE_RATE, noise, backgrounds)
    music = _synthesize_music(math.ceil(MUSIC_RATE * size), length, device)
    music = music[torch.randint(len(music), (size,), device=device)]
    backgrounds = _normalize(torch.where(kind < MUSIC_RATE, music, backgrounds))
    backgrounds = backgrounds + (draw() < 0.3) * draw() * backgrounds.roll(1, 0)
    background_rate = torch.where(speech.any(1, keepdim=True), strength * BACKGROUND_RATE, 0.95)
    mixed = _normalize(speech) + (draw() < background_rate) * _to_gain(-draw(*SNR_RANGE)) * backgrounds

    times = torch.arange(SPEECH_RATE, device=device) / SPEECH_RATE
    tail = torch.randn(size, SPEECH_RATE, device=device) * _to_gain(-60 * times / draw(0.15, 0.9)) * (times > 0.003)
    tail = functional.normalize(tail) * _to_gain(draw(-14, 3)) * (draw() < strength * REVERBERATION_RATE)
    padded_length = length + SPEECH_RATE
    mixed = mixed + _filter(functional.pad(mixed, (0, SPEECH_RATE)), torch.fft.rfft(tail, padded_length))[:, :length]

    knots = torch.randn(size, 1, 10, device=device) * 5 * (draw() < strength * EQUALIZER_RATE)[..., None]
    response = _to_gain(functional.interpolate(knots, len(frequencies), mode="linear")[:, 0])
    high_cutoff = torch.where(draw() < 0.6, draw(3300, 4000), draw(4000, 7500))  # mostly telephone audio
    band = ((high_cutoff - frequencies) / 40).sigmoid() * ((frequencies - draw(-100, 350)) / 30).sigmoid()
    mixed = _normalize(_filter(mixed, response * torch.where(draw() < strength * BAND_LIMIT_RATE, band, 1)))
    limit = torch.where(draw() < strength * CLIPPING_RATE, draw(0.4, 3), math.inf)
    return mixed.clamp(-limit, limit) * _to_gain(draw(*LEVEL_RANGE))


def _synthesize_music(size: int, length: int, device: torch.device) -> Tensor:
    """Random notes of random timbres, from plucked to bowed. A few recorded pieces do not generalize to others."""

    def draw(low: float, high: float, count: int = 1) -> Tensor:
        return torch.empty(size, MUSIC_VOICES, count, device=device).uniform_(low, high)

    times = torch.arange(length, device=device) / SPEECH_RATE
    beats = times * 2 ** draw(-1, 3.2) + draw(0, 1)
    notes, note_phase = beats.long() % MAX_NOTES, beats.frac()
    semitones = draw(-30, 16) + draw(-7, 7, MAX_NOTES).round().gather(2, notes)
    semitones = semitones + draw(-0.3, 0.5).relu() * (2 * math.pi * draw(4, 7.5) * times).sin()  # vibrato
    phase = (440 / SPEECH_RATE * 2 ** (semitones / 12)).cumsum(2).frac()

    harmonics = torch.arange(1, MUSIC_HARMONICS + 1, device=device)
    amplitudes = harmonics ** draw(-2.5, -0.4) * _to_gain(draw(-12, 6, MUSIC_HARMONICS))
    amplitudes = amplitudes * (harmonics * 440 * 2 ** (semitones.amax(2, keepdim=True) / 12) < SPEECH_RATE / 2)
    wavetables = torch.fft.irfft(functional.pad(amplitudes, (1, 0)), WAVETABLE_SIZE)
    envelope = (note_phase / 10 ** draw(-2.5, -0.4)).clamp(max=1) * (-draw(-3, 7).relu() * note_phase).exp()
    envelope = envelope * ((1 - note_phase) * 20).clamp(max=1) * draw(-0.2, 1, MAX_NOTES).relu().gather(2, notes)
    tones = wavetables.gather(2, (phase * WAVETABLE_SIZE).long() % WAVETABLE_SIZE)
    voices = torch.where(draw(0, 1) < 0.12, torch.randn_like(tones) * tones.std(2, keepdim=True), tones)  # percussion
    return (voices * envelope * draw(-0.4, 1).relu()).sum(1)


def _filter(signals: Tensor, response: Tensor) -> Tensor:
    return torch.fft.irfft(torch.fft.rfft(signals) * response, signals.shape[1])


def _normalize(signals: Tensor) -> Tensor:
    """Scale to a root mean square of 1. Silence stays silent."""
    return functional.normalize(signals, eps=1e-4) * signals.shape[1] ** 0.5


def _to_gain(decibels: Tensor) -> Tensor:
    return 10 ** (decibels / 20)
