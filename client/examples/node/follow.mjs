import { execFileSync } from "node:child_process";
import { connect } from "node:net";
import * as rpc from "vscode-jsonrpc/node";

/** @typedef {{ type: string, data: Record<string, unknown> }} LoopEvent */

const started = execFileSync("rlctl", ["--host=", "daemon", "start", "--json"], { encoding: "utf8" });
/** @type {{ socket: string }} */
const { socket } = JSON.parse(started);
const stream = connect(socket);
const daemon = rpc.createMessageConnection(new rpc.StreamMessageReader(stream), new rpc.StreamMessageWriter(stream));

/** @type {Promise<unknown>} */
const outcome = new Promise((resolve) => {
  daemon.onClose(() => resolve("lost the daemon"));
  daemon.onNotification("loop.event", (/** @type {{ result: LoopEvent }} */ { result: { type, data } }) => {
    if (type === "finding") console.log(data.id, data.status, JSON.stringify(data.title));
    if (type === "progress" && data.state === "paused") resolve("paused");
    if (type === "ended") resolve(data.outcome);
  });
});
daemon.listen();

try {
  /** @type {{ id: number }} */
  const { id } = await daemon.sendRequest("loop.start", { cwd: process.cwd(), env: process.env });
  await daemon.sendRequest("loop.subscribe", { id });
  console.log(`loop ${id}:`, await outcome);
} catch (error) {
  if (!(error instanceof rpc.ResponseError)) throw error;
  console.error(error.message, error.data);
  process.exitCode = 1;
} finally {
  stream.destroy();
}
