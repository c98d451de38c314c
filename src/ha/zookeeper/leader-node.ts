// The content of the node that names the leader.
import type { Leader } from "../../protocol/cluster.ts";
import { decodeStored, encodeStored } from "../stored-format.ts";

export function encodeLeader(leader: Leader): string {
  return encodeStored(leader);
}

export function decodeLeader(path: string, text: string): Leader {
  return decodeStored<Leader>(
    `the ZooKeeper node ${path}`,
    text,
    ({ session, rpc }) =>
      typeof session.id === "string" &&
      Number.isInteger(session.epoch) &&
      typeof rpc.host === "string" &&
      Number.isInteger(rpc.port),
  );
}
