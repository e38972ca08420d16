// The traffic view, and its four plots.
import { byId, element } from "../shared/dom.js";
import { drawBars } from "./bars.js";
import { duration, number, percent, sum } from "./format.js";
import { look } from "./server.js";
import { refreshToday } from "./today.js";

export const POLL_MS = 2000;

const total = (intervals, name) => sum(intervals.map((each) => each[name]));
const ratio = (part, whole) => (intervals) => total(intervals, whole) ? total(intervals, part) / total(intervals, whole) : null;
const hitShare = ratio("cached_tokens", "prompt_tokens");

// Each of `series` gives one part of an interval's bar, which stands on the part before unless
// they `overlap`. `headline` takes all the intervals, and the whole answer.
const PLOTS = [
  {
    title: "Requests",
    caption: () => "to models in 10 min",
    format: number,
    headline: (all) => total(all, "requests"),
    series: [
      { kind: "main", name: "served", value: (each) => each.requests - each.failed },
      { kind: "bad", name: "refused or failed", value: (each) => each.failed },
    ],
  },
  {
    title: "Time to first token",
    caption: ({ first_token_p95: p95 }) => `median${p95 === null ? "" : `, and ${duration(p95)} at the 95th percentile,`} in 10 min`,
    format: duration,
    headline: (_, traffic) => traffic.first_token_median,
    overlap: true,
    series: [
      { kind: "main", name: "median", value: (each) => each.first_token_median },
      { kind: "muted", name: "95th", value: (each) => each.first_token_p95 },
    ],
  },
  {
    title: "Queue",
    caption: () => "waiting now",
    format: number,
    headline: (all) => all.at(-1)?.waiting ?? null,
    series: [
      { kind: "main", name: "running", value: (each) => each.running },
      { kind: "warn", name: "waiting", value: (each) => each.waiting },
    ],
  },
  {
    title: "Cache hits",
    caption: () => "of prompt tokens in 10 min",
    format: percent,
    ceiling: 1,
    headline: hitShare,
    series: [{ kind: "main", name: "cached", value: (each) => hitShare([each]) }],
  },
];

const cards = PLOTS.map((plot) => {
  const headline = element("strong", {});
  const caption = element("span", {});
  const box = element("div", { className: "plot" });
  const start = element("span", {});
  const legend = plot.series.map(({ kind, name }) => element("span", { className: `legend ${kind}` }, name));
  byId("plots").append(
    element(
      "section",
      { className: "card", ariaLabel: plot.title },
      element("div", { className: "row" }, element("h2", {}, plot.title), ...(legend.length > 1 ? legend : [])),
      element("p", { className: "headline" }, headline, " ", caption),
      box,
      element("div", { className: "axis" }, start, element("span", {}, "now")),
    ),
  );
  return { plot, headline, caption, box, start };
});

export async function refresh() {
  const [traffic] = await Promise.all([look("admin/traffic"), refreshToday()]);
  for (const card of cards) draw(card, traffic);
}

function draw({ plot, headline, caption, box, start }, traffic) {
  const { intervals, interval_seconds, max_intervals } = traffic;
  const written = (value) => (value === null ? "–" : plot.format(value));
  const values = intervals.map((each) => plot.series.map((series) => series.value(each)));
  const heights = values.map((parts) => parts.map((value, part) => (plot.overlap && part ? value - parts[part - 1] : value)));
  const highest = plot.ceiling ?? Math.max(0, ...heights.map(sum));
  const columns = values.map((parts, index) => {
    const time = new Date(intervals[index].end * 1000).toLocaleTimeString("en", { hourCycle: "h23" });
    return {
      title: [time, ...plot.series.map(({ name }, part) => `${name}: ${written(parts[part])}`)].join("\n"),
      parts: plot.series.map(({ kind }, part) => ({ kind, height: heights[index][part] / (highest || 1) })),
    };
  });
  const minutes = (interval_seconds * max_intervals) / 60;
  const top = highest ? plot.format(highest) : "";
  drawBars(box, { columns, slots: max_intervals, top, description: `${plot.title} in the last ${minutes} minutes` });
  headline.textContent = written(plot.headline(intervals, traffic));
  caption.textContent = plot.caption(traffic);
  start.textContent = `${minutes} min ago, ${interval_seconds} s a bar`;
}
