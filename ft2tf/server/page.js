// Plays one session over WHEP, and drives it through its WebSocket.
const ICE_GATHERING_TIMEOUT_MS = 3000;
const [avatar, status, apiKey, controls, text, microphoneButton, connectionForm] = [
  "avatar", "status", "api-key", "controls", "text", "microphone", "connection",
].map((id) => document.getElementById(id));
const audioContext = new AudioContext();
let sessionPath, peer, socket, microphone;

async function sendRequest(method, path, { headers, ...options } = {}) {
  const authorization = apiKey.value ? { Authorization: `Bearer ${apiKey.value.trim()}` } : {};
  const response = await fetch(path, { method, headers: { ...authorization, ...headers }, ...options });
  if (response.status === 401) {
    apiKey.hidden = false;
    throw new Error(apiKey.value ? "The API key is wrong." : "Enter this server's API key.");
  }
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

async function connectSession() {
  connectionForm.hidden = true;
  status.textContent = "Connecting…";
  const session = await (await sendRequest("POST", "sessions")).json();
  sessionPath = `sessions/${session.id}`;
  peer = new RTCPeerConnection({ iceServers: session.ice_servers, bundlePolicy: "max-bundle" });
  const transceivers = ["video", "audio"].map((kind) => peer.addTransceiver(kind, { direction: "recvonly" }));
  avatar.srcObject = new MediaStream(transceivers.map(({ receiver }) => receiver.track));
  peer.onconnectionstatechange = () => {
    if (peer.connectionState === "failed") endSession("The video connection failed.");
    if (peer.connectionState === "connected") status.textContent = "Ready.";
  };
  await peer.setLocalDescription();
  if (session.ice_servers.length) {
    await new Promise((resolve) => {
      peer.onicecandidate = ({ candidate }) => candidate || resolve();
      setTimeout(resolve, ICE_GATHERING_TIMEOUT_MS);
    });
  }
  const offer = { headers: { "Content-Type": "application/sdp" }, body: peer.localDescription.sdp };
  const answer = await sendRequest("POST", `${sessionPath}/whep`, offer);
  await peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
  openSocket();
  const header = apiKey.value ? ' -H "Authorization: Bearer $FT2TF_API_KEY"' : "";
  document.getElementById("example").textContent =
    `curl ${new URL(sessionPath, location)}/text${header} --json '{"text": "Hello there."}'`;
}

function openSocket() {
  const url = new URL(`${sessionPath}/stream?sample_rate=${audioContext.sampleRate}`, location);
  url.protocol = url.protocol.replace("http", "ws");
  const key = [...apiKey.value.trim()].map((character) => character.charCodeAt().toString(16)).join("");
  socket = new WebSocket(url, key ? ["ft2tf", `key.${key}`] : ["ft2tf"]);
  socket.onopen = () => (controls.disabled = false);
  socket.onclose = () => endSession("The session has ended.");
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    const speaking = avatar.muted ? "Speaking… Click anywhere for sound." : "Speaking…";
    status.textContent = { utterance_started: speaking, error: event.message }[event.type] ?? "Ready.";
  };
}

function endSession(message) {
  stopMicrophone();
  if (socket) socket.onclose = null;
  socket?.close();
  peer?.close();
  // If this request fails, the server has freed the session, or will when it times out.
  if (sessionPath) sendRequest("DELETE", sessionPath, { keepalive: true }).catch(() => {});
  sessionPath = peer = socket = undefined;
  controls.disabled = true;
  connectionForm.hidden = false;
  status.textContent = message;
}

function sendMessage(message) {
  socket?.send(JSON.stringify(message));
}

async function startMicrophone() {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or over HTTPS");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
  await Promise.all([audioContext.resume(), audioContext.audioWorklet.addModule("microphone.js")]);
  const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  microphone = { stream, source: audioContext.createMediaStreamSource(stream) };
  microphone.node = microphone.source.connect(new AudioWorkletNode(audioContext, "microphone", options));
  microphone.node.port.onmessage = ({ data }) => socket?.send(data);
  microphoneButton.ariaPressed = "true";
  sendMessage({ type: "interrupt" }); // or the microphone would lag by all that is queued
}

function stopMicrophone() {
  if (!microphone) return;
  microphone.node.port.onmessage = null;
  microphone.source.disconnect();
  microphone.stream.getTracks().forEach((track) => track.stop());
  microphone = undefined;
  microphoneButton.ariaPressed = "false";
}

microphoneButton.onclick = async () => {
  if (microphone) {
    stopMicrophone();
    return sendMessage({ type: "flush" });
  }
  microphoneButton.disabled = true;
  await startMicrophone().catch((error) => (status.textContent = `Cannot use the microphone: ${error.message}.`));
  microphoneButton.disabled = false;
};

document.getElementById("stop").onclick = () => {
  stopMicrophone();
  sendMessage({ type: "interrupt" });
};

document.getElementById("speech").onsubmit = (event) => {
  event.preventDefault();
  if (!text.value.trim()) return text.focus();
  stopMicrophone();
  sendMessage({ type: "text", text: text.value });
  sendMessage({ type: "flush" });
  text.select();
};

text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  text.form.requestSubmit();
};

connectionForm.onsubmit = (event) => {
  event.preventDefault();
  connectSession().catch((error) => endSession(error.message));
};

// Browsers allow sound only after the user's input.
for (const type of ["click", "submit"]) addEventListener(type, () => (avatar.muted &&= !navigator.userActivation.isActive));
addEventListener("pagehide", () => endSession("The session has ended."));
connectionForm.requestSubmit();
