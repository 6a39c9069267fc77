// Talking to the server. URLs are relative, so that a proxy may put it under any path.

let token = "";

export function useToken(secret) {
  token = secret.trim();
}

export async function ask(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `The server answered with status ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export function upload(task, file, signal) {
  const body = new FormData();
  body.append("file", file);
  return ask(`v1/${task}?ages=true`, { method: "POST", body, signal });
}

export function openStream(sampleRate) {
  const url = new URL(`v1/stream?sample_rate=${sampleRate}&encoding=f32le&ages=true`, location);
  url.protocol = url.protocol.replace("http", "ws");
  const hex = [...token].map((letter) => letter.charCodeAt(0).toString(16)).join("");
  return new WebSocket(url, token ? ["voxage", `bearer.${hex}`] : []);
}
