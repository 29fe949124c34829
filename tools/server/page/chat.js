// Text from the model or the server enters the page only as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const log = byId("log");
let messages = [];
let running = null;

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(
    Object.assign(document.createElement(tag), { className, textContent: text }));
}

async function call(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (byId("key").value) headers.Authorization = `Bearer ${byId("key").value}`;
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) byId("key").hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function describeModel() {
  try {
    const [model] = (await (await call("v1/models")).json()).data;
    document.title = byId("model").textContent = model.id;
    byId("images").hidden = !model.capabilities.includes("image");
    byId("think-label").hidden = !model.capabilities.includes("thinking");
    byId("error").textContent =
      model.capabilities.includes("chat") ? "" : "This model does not chat. Use it through /v1.";
  } catch (error) {
    byId("error").textContent = error.message;
  }
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The reply was cut off.");
    const events = (unread + value).split("\n\n");
    unread = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

async function showReply(response, reply) {
  const view = add(log, "article", "assistant");
  const [thinking, content, speed] = ["thinking", "content", "speed"].map((name) =>
    add(view, "div", name));
  for await (const { choices, usage, timings } of chunks(response)) {
    const delta = choices[0]?.delta ?? {};
    if (delta.reasoning_content) thinking.append(delta.reasoning_content);
    if (delta.content) content.append(delta.content);
    reply.content += delta.content ?? "";
    if (usage) {
      const rate = timings.tokens_per_second.toFixed(1);
      speed.textContent = `${usage.completion_tokens} tokens, ${rate} tokens a second`;
    }
  }
}

function setRunning(controller) {
  running = controller;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
}

async function send() {
  const text = byId("text").value;
  const files = [...byId("images").files];
  if (running || (!text.trim() && !files.length)) return;
  setRunning(new AbortController());
  byId("error").textContent = "";
  const view = add(log, "article", "user");
  let response = null;
  try {
    const urls = await Promise.all(files.map(dataUrl));
    for (const src of urls) Object.assign(add(view, "img"), { src, alt: "An attached image" });
    view.append(text);
    view.scrollIntoView();
    const images = urls.map((url) => ({ type: "image_url", image_url: { url } }));
    const content = urls.length ? [...images, { type: "text", text }] : text;
    const message = { role: "user", content };
    const body = JSON.stringify({
      messages: [...messages, message],
      stream: true,
      stream_options: { include_usage: true },
      enable_thinking: byId("think-label").hidden ? null : byId("think").checked,
    });
    response = await call("v1/chat/completions", { method: "POST", body, signal: running.signal });
    byId("form").reset();
    const reply = { role: "assistant", content: "" };
    messages.push(message, reply);
    await showReply(response, reply);
  } catch (error) {
    if (!response) view.remove(); // The message stays in the form, to be sent again.
    if (error.name !== "AbortError") byId("error").textContent = error.message;
  }
  setRunning(null);
}

byId("form").onsubmit = (event) => {
  event.preventDefault();
  send();
};
byId("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
byId("stop").onclick = () => running?.abort();
byId("clear").onclick = () => {
  running?.abort();
  messages = [];
  log.replaceChildren();
};
byId("key").onchange = describeModel;
describeModel();
