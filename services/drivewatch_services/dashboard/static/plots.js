// The evidence plots, live and in an opened entry.
import { colour, element, setText } from "./dom.js";

const GAP_STEPS = 4, LEAST_FROZEN_M = 4;

// `channels` has a { name, caption, bad, threshold, history } for each plot. `frozen` has no threshold, and is in metres.
export function drawPlots(holder, channels, fromS, toS, markS) {
  if (holder.children.length !== channels.length) {
    holder.replaceChildren(...channels.map(() => element("figure", element("figcaption"), element("canvas"))));
  }
  channels.forEach(({ name, caption, bad, threshold, history }, index) => {
    const figure = holder.children[index], canvas = figure.lastChild, pen = canvas.getContext("2d");
    setText(figure.firstChild, caption);
    figure.dataset.tone = bad ? "bad" : "";
    [canvas.width, canvas.height] = [2 * canvas.clientWidth, 2 * canvas.clientHeight];
    const points = history.filter(([, values]) => values[name]).map(([time, values]) => [time, ...values[name]]);
    const highest = 1.1 * Math.max(2.4 * threshold || LEAST_FROZEN_M, ...points.flatMap((point) => point.slice(1)));
    const lowest = -0.12 * highest, steps = points.slice(1).map(([time], place) => time - points[place][0]);
    const usualStep = steps.sort((a, b) => a - b)[steps.length >> 1];
    const line = (ink, pairs, dashes = []) => {
      pen.beginPath();
      pairs.forEach(([time, value], place) => {
        const afterGap = !dashes.length && place && time - pairs[place - 1][0] > GAP_STEPS * usualStep;
        pen[afterGap ? "moveTo" : "lineTo"](
          canvas.width * (time - fromS) / (toS - fromS), canvas.height * (highest - value) / (highest - lowest));
      });
      Object.assign(pen, { strokeStyle: colour(ink), lineWidth: 2.5 }).setLineDash(dashes);
      pen.stroke();
    };
    if (markS !== undefined) line("dim", [[markS, lowest], [markS, highest]], [3, 5]);
    if (threshold) {
      line("bad", [[fromS, threshold], [toS, threshold]], [6, 8]);
      line("blue", points.map(([time, martingale]) => [time, martingale]));
    }
    line(threshold ? "good" : "warn", points.map(([time, , cusum]) => [time, cusum]));
  });
}
