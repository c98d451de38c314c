// The network behind one interface, so that a simulation can replace it.

export interface Address {
  host: string;
  port: number;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export interface Receiver {
  /** Takes a frame. If this throws, the connection closes with that error. */
  frame(frame: Buffer): void;
  /** Called once, whichever side closed. No frame follows. */
  closed(reason: Error): void;
}

/** Carries frames in order and without loss, until it closes. */
export interface Connection {
  /** Sets the receiver. Frames are held back until there is a receiver. A later call replaces it. */
  receive(receiver: Receiver): void;
  /** Sends one frame made of `parts`, which must not change afterwards. Does nothing once closed. */
  send(...parts: Uint8Array[]): void;
  close(): void;
}

export interface Listener {
  port: number;
  /** Stops listening, and closes the connections that were accepted. */
  close(): void;
}

/** The network. Whoever is at the other end of a connection has proved the cluster's token. */
export interface Transport {
  listen(address: Address, accept: (connection: Connection) => void): Promise<Listener>;
  connect(address: Address): Promise<Connection>;
}
