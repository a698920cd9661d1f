// A small chat on LangGraph's own hook. The address gives the server, the token and whether streams resume.
import { Client } from "@langchain/langgraph-sdk";
import { useStream } from "@langchain/langgraph-sdk/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const query = new URLSearchParams(location.search);
const server = { apiUrl: query.get("server"), apiKey: query.get("token") };
window.client = new Client(server);

function Message({ stream, message, text }) {
  const { firstSeenState, branch, branchOptions = [] } = stream.getMessagesMetadata(message) ?? {};
  const edit = () => stream.submit(said(text), { checkpoint: firstSeenState.parent_checkpoint });
  return (
    <li>
      <p>{message.content}</p>
      {message.type === "human" && <button onClick={edit}>Replace</button>}
      {branchOptions.filter((each) => each !== branch).map((each) => (
        <button key={each} onClick={() => stream.setBranch(each)}>Other branch</button>
      ))}
    </li>
  );
}

function said(text) {
  return { messages: [{ type: "human", content: text }] };
}

function App() {
  const [text, setText] = useState("");
  const [threadId, setThreadId] = useState(sessionStorage.getItem("thread"));
  const stream = useStream({
    ...server,
    assistantId: "approval",
    threadId,
    onThreadId(id) {
      sessionStorage.setItem("thread", id);
      setThreadId(id);
    },
    fetchStateHistory: { limit: 50 },
    reconnectOnMount: query.has("resumable"),
  });
  // Without a checkpoint, the hook goes back to the newest branch after a turn.
  const here = stream.branch ? { checkpoint: stream.history.at(-1).checkpoint } : {};
  return (
    <main>
      <ol>{stream.messages.map((each) => <Message key={each.id} stream={stream} message={each} text={text} />)}</ol>
      <input value={text} onChange={(event) => setText(event.target.value)} />
      <button onClick={() => stream.submit(said(text), here)}>Send</button>
      <button onClick={() => stream.stop()}>Stop</button>
      {stream.interrupt?.value && (
        <button onClick={() => stream.submit(undefined, { ...here, command: { resume: text } })}>{stream.interrupt.value}</button>
      )}
      <output>{stream.error ? String(stream.error) : stream.isLoading ? "working" : "ready"}</output>
    </main>
  );
}

createRoot(document.getElementById("app")).render(<App />);
