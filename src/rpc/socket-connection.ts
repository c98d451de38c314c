// A connection of frames over one socket.
import type { Socket } from "node:net";
import { FrameReader, frameTooLarge, MAX_FRAME_BYTES } from "./frames.ts";
import type { Connection, Receiver } from "./transport.ts";

const UNTRUSTED_FRAME_BYTES = 128;
const KEEP_ALIVE_MS = 10_000;

export const CLOSED = new Error("the connection was closed");

export class SocketConnection implements Connection {
  readonly #socket: Socket;
  readonly #frames = new FrameReader(UNTRUSTED_FRAME_BYTES);
  #receiver: Receiver | undefined;
  #closedBy: Error | undefined;
  #failure: Error | undefined;
  #corked = false;

  constructor(socket: Socket) {
    this.#socket = socket;
    socket.setNoDelay(true);
    // The kernel answers keep-alive probes, so a busy peer stays connected and a vanished one does not.
    socket.setKeepAlive(true, KEEP_ALIVE_MS);
    socket.on("data", (chunk: Buffer) => {
      this.#frames.add(chunk);
      this.#deliver();
    });
    socket.on("error", (error) => {
      this.#failure ??= error;
    });
    socket.on("close", () => {
      this.#closedBy = this.#failure ?? CLOSED;
      this.#deliver();
    });
  }

  /** Lifts the limit on frames, once the peer has proved the token. */
  trust(): void {
    this.#frames.maxBytes = MAX_FRAME_BYTES;
  }

  /** Takes a single frame, and holds back those after it. */
  nextFrame(): Promise<Buffer> {
    return new Promise((resolve, reject) =>
      this.receive({
        frame: (frame) => {
          this.#receiver = undefined;
          resolve(frame);
        },
        closed: reject,
      }),
    );
  }

  receive(receiver: Receiver): void {
    this.#receiver = receiver;
    queueMicrotask(() => this.#deliver());
  }

  send(...parts: Uint8Array[]): void {
    const bytes = parts.reduce((sum, part) => sum + part.length, 0);
    if (bytes > MAX_FRAME_BYTES) throw frameTooLarge(bytes, MAX_FRAME_BYTES);
    if (!this.#socket.writable) return;
    if (!this.#corked) {
      // All that one turn of the event loop sends leaves in one system call.
      this.#corked = true;
      this.#socket.cork();
      process.nextTick(() => {
        this.#corked = false;
        this.#socket.uncork();
      });
    }
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(bytes);
    this.#socket.write(length);
    for (const part of parts) this.#socket.write(part);
  }

  close(reason: Error = new Error("the connection was closed")): void {
    this.#failure ??= reason;
    this.#socket.uncork();
    this.#socket.destroy();
  }

  #deliver(): void {
    try {
      while (this.#receiver && !this.#failure) {
        const frame = this.#frames.next();
        if (!frame) break;
        this.#receiver.frame(frame);
      }
    } catch (error) {
      this.close(error as Error);
    }
    const receiver = this.#receiver;
    if (!this.#closedBy || !receiver) return;
    this.#receiver = undefined;
    receiver.closed(this.#closedBy);
  }
}
