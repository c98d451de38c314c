import { expect, test } from "vitest";
import { decoderOf, encoderOf, textOrBytes } from "./message.ts";

test.each([
  ["json", { name: "Zoë", tags: [1, null] }],
  ["text", "\uFEFFa mark and a \uFFFD are data"],
  ["bytes", new Uint8Array([0, 255])],
] as const)("a value in %s comes back as it was", async (format, value) => {
  expect(decoderOf(format)(await encoderOf(format)(value))).toEqual(value);
});

test("bytes that are not UTF-8 never become text", () => {
  const bytes = Buffer.from([0x22, 0xe9, 0x22]);
  for (const format of ["json", "text"] as const) expect(() => decoderOf(format)(bytes)).toThrow("not UTF-8");
  expect(textOrBytes(bytes)).toEqual(new Uint8Array(bytes));
});
