// Decodes a VARIANT, shredded or not. The library would round its decimals, and misread some of its shredded values.
import type { SchemaTree } from "hyparquet";

/** Gives the values inside a variant the forms that columns of their types have. */
export interface Scalars {
  column(node: SchemaTree): (value: unknown) => unknown;
  integer(value: bigint): unknown;
  decimal(unscaled: bigint, scale: number): unknown;
  date(days: number): unknown;
  time(nanos: bigint): unknown;
}

interface Stored {
  metadata: Uint8Array;
  value?: Uint8Array | null;
  typed_value?: unknown;
}

/** Gives undefined for a field that the object lacks. */
type Decode = (stored: Stored | null | undefined, keys: string[]) => unknown;

export function variantConverter(node: SchemaTree, scalars: Scalars): (value: unknown) => unknown {
  const decode = decoderFor(node, scalars);
  return (value) => decode(value as Stored, keysIn(bufferOf((value as Stored).metadata))) ?? null;
}

function decoderFor({ children }: SchemaTree, scalars: Scalars): Decode {
  const typedNode = children.find(({ element }) => element.name === "typed_value");
  const typed = typedNode && shreddedDecoder(typedNode, scalars);
  return (stored, keys) => {
    const rest = stored?.value ? valueAt(bufferOf(stored.value), 0, keys, scalars) : undefined;
    if (!typed || stored?.typed_value === null || stored?.typed_value === undefined) return rest;
    const shredded = typed(stored.typed_value, keys);
    return rest ? { ...(shredded as object), ...rest } : shredded;
  };
}

function shreddedDecoder(node: SchemaTree, scalars: Scalars): (value: unknown, keys: string[]) => unknown {
  const { element, children } = node;
  if (children.length === 0) return scalars.column(node);
  if (element.converted_type === "LIST" || element.logical_type?.type === "LIST") {
    const decode = decoderFor(children[0].children[0], scalars);
    return (items, keys) => (items as Stored[]).map((item) => decode(item, keys) ?? null);
  }
  const fields = children.map((child) => [child.element.name, decoderFor(child, scalars)] as const);
  return (object, keys) =>
    Object.fromEntries(
      fields
        .map(([name, decode]) => [name, decode((object as Record<string, Stored>)[name], keys)])
        .filter(([, value]) => value !== undefined),
    );
}

function keysIn(metadata: Buffer): string[] {
  if ((metadata[0] & 0x0f) !== 1) throw new Error(`a variant has the unknown version ${metadata[0] & 0x0f}`);
  const width = (metadata[0] >> 6) + 1;
  const numberAt = (index: number): number => metadata.readUIntLE(1 + index * width, width);
  const count = numberAt(0);
  const start = 1 + (count + 2) * width;
  const keys: string[] = [];
  for (let at = 1; at <= count; at++)
    keys.push(metadata.toString("utf8", start + numberAt(at), start + numberAt(at + 1)));
  return keys;
}

function valueAt(bytes: Buffer, start: number, keys: string[], scalars: Scalars): unknown {
  const first = bytes.readUInt8(start);
  const [kind, header, at] = [first & 3, first >> 2, start + 1];
  if (kind === 0) return primitiveAt(bytes, at, header, scalars);
  if (kind === 1) return bytes.toString("utf8", at, at + header);
  const isObject = kind === 2;
  const countWidth = header & (isObject ? 16 : 4) ? 4 : 1;
  const [offsetWidth, idWidth] = [(header & 3) + 1, isObject ? ((header >> 2) & 3) + 1 : 0];
  const count = bytes.readUIntLE(at, countWidth);
  const offsets = at + countWidth + count * idWidth;
  const data = offsets + (count + 1) * offsetWidth;
  const items: unknown[] = [];
  for (let index = 0; index < count; index++)
    items.push(valueAt(bytes, data + bytes.readUIntLE(offsets + index * offsetWidth, offsetWidth), keys, scalars));
  if (!isObject) return items;
  return Object.fromEntries(
    items.map((item, index) => [keys[bytes.readUIntLE(at + countWidth + index * idWidth, idWidth)], item]),
  );
}

/** `type` is the number that the specification of the encoding gives it. */
function primitiveAt(bytes: Buffer, at: number, type: number, scalars: Scalars): unknown {
  const sized = (): Buffer => bytes.subarray(at + 4, at + 4 + bytes.readUInt32LE(at));
  switch (type) {
    case 0:
      return null;
    case 1:
    case 2:
      return type === 1;
    case 3:
    case 4:
    case 5:
      return bytes.readIntLE(at, 2 ** (type - 3));
    case 6:
    case 17:
      return scalars.integer(bytes.readBigInt64LE(at));
    case 7:
      return bytes.readDoubleLE(at);
    case 8:
      return scalars.decimal(BigInt(bytes.readInt32LE(at + 1)), bytes[at]);
    case 9:
      return scalars.decimal(bytes.readBigInt64LE(at + 1), bytes[at]);
    case 10:
      return scalars.decimal((bytes.readBigInt64LE(at + 9) << 64n) | bytes.readBigUInt64LE(at + 1), bytes[at]);
    case 11:
      return scalars.date(bytes.readInt32LE(at));
    case 12:
    case 13:
      return scalars.time(bytes.readBigInt64LE(at) * 1000n);
    case 14:
      return bytes.readFloatLE(at);
    case 15:
      return new Uint8Array(sized());
    case 16:
      return sized().toString();
    case 18:
    case 19:
      return scalars.time(bytes.readBigInt64LE(at));
    case 20:
      return bytes.toString("hex", at, at + 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    default:
      throw new Error(`a variant has the unknown type ${type}`);
  }
}

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
