import type { VNode } from "preact";
import { clock } from "./format.ts";
import { Card, Empty } from "./parts.tsx";

interface ChartProps {
  title: string;
  times: number[];
  series: { name: string; tone: string; values: (number | null)[] }[];
  format: (value: number) => string;
  /** Why there may be times but no values. */
  empty?: string;
  /** Whether the last values are those of this moment. */
  live: boolean;
}

export function Chart({ title, times, series, format, empty, live }: ChartProps): VNode {
  const known = series.flatMap(({ values }) => values).filter((value) => value !== null);
  if (times.length < 2 || known.length === 0)
    return (
      <Card title={title}>
        <Empty>{times.length < 2 ? "No measurements yet." : empty}</Empty>
      </Card>
    );

  const highest = Math.max(1, ...known);
  const unit = 10 ** Math.floor(Math.log10(highest)) / 2;
  const top = Math.ceil((highest * 1.05) / unit) * unit;
  const [first, last] = [times[0], times[times.length - 1]];
  const pathOf = (values: (number | null)[]): string =>
    values
      .map((value, at) => {
        if (value === null) return "";
        return `${values[at - 1] == null ? "M" : "L"}${((times[at] - first) / (last - first || 1)) * 100},${100 - (value / top) * 100}`;
      })
      .join("");
  const legend = series.map(({ name, tone, values }) => {
    const latest = values.at(-1);
    return (
      <span key={name} class={`legend ${tone}`}>
        {name} {live && <b>{latest == null ? "–" : format(latest)}</b>}
      </span>
    );
  });
  return (
    <Card title={title} note={legend}>
      <div class="chart">
        <div class="scale">
          <span>{format(top)}</span>
          <span>{format(top / 2)}</span>
          <span>0</span>
        </div>
        <svg
          viewBox="0 0 100 100"
          preserveAspectRatio="none"
          role="img"
          aria-label={`${title}, at most ${format(highest)}`}
        >
          <path class="grid" d="M0,0H100M0,50H100M0,100H100" />
          {series.map(({ name, tone, values }) => (
            <path key={name} class={tone} d={pathOf(values)} />
          ))}
        </svg>
        <span />
        <div class="spread">
          <span>{clock(first)}</span>
          <span>{clock(last)}</span>
        </div>
      </div>
    </Card>
  );
}
