// An audio worklet that posts its input as 16-bit PCM, in chunks of 20 ms.
const CHUNK_LENGTH = Math.round(sampleRate / 50);

registerProcessor("microphone", class extends AudioWorkletProcessor {
  chunk = new Int16Array(CHUNK_LENGTH);
  length = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk[this.length++] = Math.max(-1, Math.min(sample, 1)) * 32767;
      if (this.length === CHUNK_LENGTH) {
        this.port.postMessage(this.chunk);
        this.length = 0;
      }
    }
    return true;
  }
});
