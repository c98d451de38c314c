// Looks up offsets by time or by consumer group, and stores a group's.
import { type Cluster, GROUP, type Partition } from "./cluster.ts";

type Listed<Entry> = { topics: { partitions: Entry[] }[] };

/** An offset, with a leader epoch that reaches at least as far, by which a later truncation shows. */
export interface Mark {
  offset: number;
  leaderEpoch: number;
}

const SPECIAL_TIMES = { earliest: -2n, latest: -1n };

/** For a time, it is the first record at or after it, or else the end. */
export async function offsetAt(
  cluster: Cluster,
  place: Partition,
  at: "earliest" | "latest" | Date | number,
  isolation: number,
): Promise<Mark> {
  const list = (timestamp: bigint): Promise<Mark> =>
    cluster.retrying(`read the offsets of topic "${place.topic}"`, async () => {
      const partitions = [{ partitionIndex: place.partition, currentLeaderEpoch: -1, timestamp }];
      const args = [-1, isolation, [{ name: place.topic, partitions }]];
      const { address } = await cluster.leaderOf(place);
      const { topics } = await cluster.call<Listed<{ offset: bigint; leaderEpoch: number }>>(
        address,
        "listOffsetsV5",
        args,
      );
      const [{ offset, leaderEpoch }] = topics[0].partitions;
      return { offset: Number(offset), leaderEpoch };
    });
  if (typeof at === "string") return list(SPECIAL_TIMES[at]);
  // The end is asked for first, or a record that arrives between the two would be passed over.
  const end = await list(SPECIAL_TIMES.latest);
  const found = await list(BigInt(Number(at)));
  return found.offset < 0 ? end : found;
}

export function groupOffset(cluster: Cluster, groupId: string, place: Partition): Promise<Mark | undefined> {
  return cluster.retrying(`read the offsets of group "${groupId}"`, async () => {
    const args = [[{ groupId, topics: [{ name: place.topic, partitionIndexes: [place.partition] }] }], true];
    type Response = Listed<{ committedOffset: bigint; committedLeaderEpoch: number }>;
    const { topics } = await cluster.callCoordinator<Response>(GROUP, groupId, "offsetFetchV7", args);
    const [{ committedOffset, committedLeaderEpoch }] = topics[0].partitions;
    return committedOffset < 0 ? undefined : { offset: Number(committedOffset), leaderEpoch: committedLeaderEpoch };
  });
}

export async function commitOffsets(cluster: Cluster, groupId: string, offsets: (Partition & Mark)[]): Promise<void> {
  const topics = [...new Set(offsets.map(({ topic }) => topic))].map((name) => ({
    name,
    partitions: offsets
      .filter(({ topic }) => topic === name)
      .map(({ partition, offset, leaderEpoch }) => ({
        partitionIndex: partition,
        committedOffset: BigInt(offset),
        committedLeaderEpoch: leaderEpoch,
        committedMetadata: "",
      })),
  }));
  await cluster.retrying(`store the offsets of group "${groupId}"`, () =>
    cluster.callCoordinator(GROUP, groupId, "offsetCommitV8", [groupId, -1, "", null, topics]),
  );
}
