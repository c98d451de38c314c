import { messageOf } from "../base/errors.ts";
import { damaged } from "./errors.ts";

export function isZstd(head: Buffer): boolean {
  return /^(28b52ffd|5.2a4d18)/.test(head.toString("hex", 0, 4));
}

export async function* unzstd(chunks: AsyncIterable<Buffer>, name: string): AsyncGenerator<Buffer> {
  const { Decompress } = await import("fzstd");
  const unpacked: Buffer[] = [];
  const stream = new Decompress((bytes) => unpacked.push(Buffer.from(bytes)));
  const push = (chunk: Uint8Array, last: boolean): Buffer[] => {
    try {
      stream.push(chunk, last);
    } catch (error) {
      throw damaged(name, "Zstandard", last ? "it is cut short" : messageOf(error));
    }
    return unpacked.splice(0);
  };
  for await (const chunk of chunks) yield* push(chunk, false);
  yield* push(new Uint8Array(), true);
}
