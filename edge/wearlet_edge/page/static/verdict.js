// A calibration's result, in the wearer's words.

import { formatName, formatPercent } from "./format.js";

function outcome(verdict, estimatesValue) {
  const learnt = Object.keys(verdict.learnt_s).filter(Boolean).map(formatName);
  if (!verdict.adopted) {
    const wouldHarm = verdict.verified ? " These takes would have made it worse." : "";
    return `Nothing was changed.${wouldHarm}`;
  }
  const opening = learnt.length > 0 ? `Learnt: ${learnt.join(", ")}.` : "Your takes are learnt.";
  if (!verdict.verified) return opening;
  const format = estimatesValue ? (error) => error.toPrecision(2) : formatPercent;
  const how = estimatesValue ? "is off by" : "gets right";
  if (verdict.before === null) {
    return `${opening} In a short test on your takes it ${how} ${format(verdict.after)}.`;
  }
  const [before, after] = [verdict.before, verdict.after].map(format);
  const change = before === after ? "as before" : `where it was ${before}`;
  return `${opening} In a short test on your takes it now ${how} ${after}, ${change}.`;
}

/** Return the sentences that tell a wearer what became of their takes, and what to do next. */
export function verdictSentences(verdict, estimatesValue) {
  const take = (label) => (label ? `take of ${label}` : "take");
  const sentences = [
    outcome(verdict, estimatesValue),
    ...verdict.set_aside.map(({ label, reason }) => `Not learnt: your ${take(label)} ${reason}.`),
    ...verdict.replaced.map(({ label }) => `An earlier ${take(label)} was wrong, and is replaced.`),
    ...verdict.confused.map(([name, other]) => `It still mistakes ${name} for ${other} at times.`),
  ];
  if (verdict.record_next.length > 0) sentences.push(`Record next: ${verdict.record_next.join(", ")}.`);
  return sentences.map(formatName);
}
