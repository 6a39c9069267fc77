// Runs on the audio thread, and hands over the microphone's samples a few thousand at a time.

const BATCH = 4096;

registerProcessor("capture", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel = []]]) {
    this.samples.push(...channel);
    if (this.samples.length >= BATCH) this.port.postMessage(Float32Array.from(this.samples.splice(0)));
    return true;
  }
});
