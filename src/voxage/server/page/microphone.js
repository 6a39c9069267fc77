// The microphone, streamed to the server.

import { openStream } from "./server.js";

// The model was trained on voices as they are, not as a browser tidies them.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/** Calls `onRecord` with each update. `stopSignal` asks for the last one; `signal` gives up. */
export async function listen(onRecord, stopSignal, signal) {
  if (!navigator.mediaDevices) throw new Error("The microphone needs localhost or HTTPS.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}.`);
  });
  const context = new AudioContext();
  try {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const capture = new AudioWorkletNode(context, "capture", mono);
    context.createMediaStreamSource(microphone).connect(capture);
    signal.throwIfAborted();
    await relay(capture.port, openStream(context.sampleRate), onRecord, stopSignal, signal);
  } finally {
    microphone.getTracks().forEach((track) => track.stop());
    context.close();
  }
}

function relay(port, socket, onRecord, stopSignal, signal) {
  const end = () => {
    port.onmessage = null;
    socket.send("end");
  };
  socket.onopen = () => {
    port.onmessage = ({ data }) => socket.send(data);
    if (stopSignal.aborted) end();
    else stopSignal.onabort = end;
  };
  socket.onmessage = ({ data }) => onRecord(JSON.parse(data));
  signal.addEventListener("abort", () => socket.close());
  return new Promise((resolve, reject) => {
    socket.onclose = ({ code, reason }) =>
      code === 1000 ? resolve() : reject(new Error(reason || "The connection to the server was lost."));
  });
}
