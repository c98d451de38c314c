// Chance behind one interface, so that a simulation can seed it.
import { randomUUID } from "node:crypto";

export interface Random {
  /** A number in [0, 1). */
  fraction(): number;
  /** A new id of 32 hex digits. */
  id(): string;
}

export const systemRandom: Random = {
  fraction: () => Math.random(),
  id: () => randomUUID().replaceAll("-", ""),
};
