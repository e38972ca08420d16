// What the server's report on a draw proves about another sampling_threshold. The page sends no
// other filter. It proves nothing about another temperature, which moves every unlisted token too.

export const drawnRow = (report) => report.candidates.find((row) => row.drawn);

export const survives = (row, report, threshold) =>
  row.probability > 0 && row.probability >= Math.min(threshold, report.candidates[0].probability);

// The threshold to suppose for an answer, or null if it is the real one or nothing can be said.
export function supposed(asked, now) {
  const comparable = now.temperature === asked.temperature;
  return comparable && now.sampling_threshold !== asked.sampling_threshold ? now.sampling_threshold : null;
}

// How many tokens it would keep. Between two listed rows that are not neighbours, that is a range.
export function wouldKeep(report, threshold) {
  const least = report.candidates.findLast((row) => survives(row, report, threshold)).rank;
  const firstDropped = report.candidates.find((row) => !survives(row, report, threshold));
  return { least, most: firstDropped ? firstDropped.rank - 1 : Infinity };
}

export function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return `${(100 * share).toFixed(share > 0 && share < 0.1 ? 2 : 1)}%`;
}
