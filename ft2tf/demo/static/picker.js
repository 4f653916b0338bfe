// The controls of picker.py: uploads with progress, and capture from the webcam or the microphone.

const RETRY_DELAY_MS = 2000;
const pickers = new Map(); // by element id

class Picker {
  message = ""; // for the `notify` event to show
  #uploaded = null; // Gradio's FileData of the last upload
  #checked = null; // the one that the server is checking
  #pending = null; // resolvers of a promise of whether the file is accepted
  #request = null;
  #stream = null;
  #recorder = null;

  constructor(element, { maxMegabytes, maxSeconds, onUpload, onRemove, onMessage, onChange }) {
    Object.assign(this, { maxMegabytes, maxSeconds, onUpload, onMessage, onChange });
    this.root = element.closest(".picker");
    pickers.set(this.root.id, this);
    const input = this.#find("input");
    input.onchange = () => {
      this.#upload(input.files[0]);
      input.value = ""; // so that the same file can be chosen again
    };
    const actions = {
      choose: () => input.click(),
      photo: () => this.#openDevice("photo", { video: { width: { ideal: 1280 } } }),
      clip: () => this.#openDevice("clip", { video: { width: { ideal: 1280 } }, audio: "audio" in input.dataset }),
      speech: () => this.#openDevice("speech", { audio: true }),
      capture: () => this.#capturePhoto(),
      start: () => this.#startRecording(),
      stop: () => this.#recorder.stop(),
      cancel: () => this.#finish(false),
      remove: onRemove,
    };
    element.onclick = ({ target }) => actions[target.dataset.action]?.();
    this.root.ondragover = (event) => event.preventDefault();
    this.root.ondrop = (event) => {
      event.preventDefault();
      this.#upload(event.dataTransfer.files[0]);
    };
  }

  beginCheck() {
    return (this.#checked = this.#uploaded);
  }

  finishCheck(isAccepted) {
    if (isAccepted) this.onChange();
    if (this.#uploaded && this.#checked === this.#uploaded) this.#finish(isAccepted); // else a later upload is pending
  }

  async waitUntilReady() {
    if (this.#stream) {
      this.#showMessage("Finish recording, or press Cancel.");
      return false;
    }
    return this.#pending?.promise ?? true;
  }

  #find(selector) {
    return this.root.querySelector(`.picker-controls ${selector}`);
  }

  #showMessage(message) {
    this.message = message;
    this.onMessage();
  }

  #setState(state, status = "") {
    for (const element of this.root.querySelectorAll("[data-states]")) {
      element.hidden = !element.dataset.states.split(" ").includes(state);
    }
    this.#find("output").textContent = status;
  }

  #releaseResources() {
    if (this.#recorder) this.#recorder.ondataavailable = null;
    this.#request?.abort();
    this.#stream?.getTracks().forEach((track) => track.stop());
    this.#uploaded = this.#request = this.#stream = this.#recorder = null;
  }

  #finish(isAccepted) {
    this.#releaseResources();
    this.#setState("idle");
    this.#pending?.resolve(isAccepted);
    this.#pending = null;
  }

  // Gradio's own upload button reports no progress, and lets an event start with the previous file.
  #upload(file) {
    if (!file) return;
    if (file.size > this.maxMegabytes * 2 ** 20) {
      this.#showMessage(`${file.name} is larger than the limit of ${this.maxMegabytes} MB.`);
      return this.#finish(false);
    }
    this.#releaseResources();
    this.#showMessage("");
    this.#pending ??= Promise.withResolvers();
    const request = (this.#request = new XMLHttpRequest());
    const showProgress = (fraction) => {
      this.#setState("uploading", `Uploading ${file.name}: ${Math.round(100 * fraction)}%`);
      this.#find("progress").value = fraction;
    };
    showProgress(0);
    request.upload.onprogress = ({ loaded, total }) => showProgress(loaded / total);
    request.onerror = () => {
      this.#setState("uploading", `Waiting for the connection, to upload ${file.name}`);
      setTimeout(() => this.#request === request && this.#upload(file), RETRY_DELAY_MS);
    };
    request.onload = () => {
      if (request.status !== 200) {
        this.#showMessage(`The server refused ${file.name} (HTTP ${request.status}). Try again.`);
        return this.#finish(false);
      }
      this.#uploaded = { path: JSON.parse(request.response)[0], meta: { _type: "gradio.FileData" } };
      this.#setState("checking", `Reading ${file.name}`);
      this.onUpload();
    };
    const body = new FormData();
    body.append("files", file);
    request.open("POST", "gradio_api/upload");
    request.send(body);
  }

  async #openDevice(state, constraints) {
    this.#showMessage("");
    try {
      const stream = await navigator.mediaDevices.getUserMedia(constraints);
      this.#finish(false);
      this.#find("video").srcObject = this.#stream = stream;
    } catch {
      const device = constraints.video ? "webcam" : "microphone";
      return this.#showMessage(`Cannot open the ${device}. It needs your permission, and HTTPS or localhost.`);
    }
    if (constraints.video) this.#setState(state);
    else this.#startRecording();
  }

  #capturePhoto() {
    const video = this.#find("video");
    const { videoWidth: width, videoHeight: height } = video;
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => blob && this.#upload(new File([blob], "webcam.jpg")), "image/jpeg", 0.95);
  }

  #startRecording() {
    const recorder = (this.#recorder = new MediaRecorder(this.#stream));
    const hasVideo = this.#stream.getVideoTracks().length > 0;
    const name = hasVideo ? "webcam" : "microphone";
    recorder.ondataavailable = ({ data }) =>
      this.#upload(new File([data], `${name}.${data.type.includes("mp4") ? "mp4" : "webm"}`));
    recorder.start();
    setTimeout(() => recorder.stop(), 1000 * (this.maxSeconds - 1));
    this.#setState(hasVideo ? "recording-clip" : "recording-speech", `Recording, for up to ${this.maxSeconds} seconds`);
  }
}

const waitingForms = new Set();

// Throws, which stops the events that follow, unless every upload in progress is accepted.
async function waitForPickers(formName) {
  if (waitingForms.has(formName)) throw new Error("The form is already waiting for an upload.");
  waitingForms.add(formName);
  const formPickers = [...pickers].filter(([id]) => id.startsWith(`${formName}-`));
  const results = await Promise.all(formPickers.map(([, picker]) => picker.waitUntilReady()));
  waitingForms.delete(formName);
  if (results.includes(false)) throw new Error("An upload was refused or canceled.");
}
