"""Speech as model input: front ends, voices and forced alignment."""
