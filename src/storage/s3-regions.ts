// Sends each request to its bucket's region. The SDK's own option for that asks the wrong region first every time, and
// changes the shared client's region while other requests are under way.

/** Every method of the SDK's client goes through `send`. */
export interface Sender {
  send(command: { input: { Bucket: string } }, options?: unknown): Promise<unknown>;
}

/** The form of a region, which becomes part of a host's name. */
const REGION = /^[a-z\d][\w-]{0,62}$/i;

/** Makes `home` follow a server that names another region. A `Location` is never followed: it could lead anywhere. */
export function followRegions(home: Sender, homeRegion: string, open: (region: string) => Sender): void {
  const senders = new Map<string, Sender>([[homeRegion, { send: home.send.bind(home) }]]);
  const regionsByBucket = new Map<string, string>();
  const senderIn = (region: string): Sender => {
    if (!senders.has(region)) senders.set(region, open(region));
    return senders.get(region) as Sender;
  };
  home.send = async (command, options) => {
    const { Bucket } = command.input;
    const asked = regionsByBucket.get(Bucket) ?? homeRegion;
    try {
      return await senderIn(asked).send(command, options);
    } catch (error) {
      const region = regionNamedBy(error);
      if (region === undefined || region === asked) throw error;
      regionsByBucket.set(Bucket, region);
      return senderIn(region).send(command, options);
    }
  };
}

/** The bucket's region, if the error is a redirect or a refusal that names it. */
export function regionNamedBy(error: unknown): string | undefined {
  const { $response, Region } = (error ?? {}) as {
    $response?: { statusCode: number; headers: Record<string, string | undefined> };
    Region?: string;
  };
  if (!$response || $response.statusCode < 300 || $response.statusCode > 400) return undefined;
  const region = $response.headers["x-amz-bucket-region"] ?? Region;
  return region !== undefined && REGION.test(region) ? region : undefined;
}
