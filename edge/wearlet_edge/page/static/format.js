// Names, numbers and times as the wearer reads them.

/** Return a name such as "upright_row" as words. */
export function formatName(name) {
  return name.replaceAll("_", " ");
}

/** Return a share from 0 to 1 as a whole percentage. */
export function formatPercent(share) {
  return `${Math.round(100 * share)}%`;
}

/** Return a Unix time as the local time of day. */
export function formatTime(seconds) {
  return new Date(1000 * seconds).toLocaleTimeString();
}

/** Return a Unix time as the local hour and minute. */
export function formatMinute(seconds) {
  return new Date(1000 * seconds).toLocaleTimeString([], { timeStyle: "short" });
}

/** Return a Unix time as the local day, month, hour and minute. */
export function formatDateAndTime(seconds) {
  const day = new Date(1000 * seconds).toLocaleDateString([], { day: "numeric", month: "short" });
  return `${day}, ${formatMinute(seconds)}`;
}

/** Return a length of time to the second or, from an hour on, to the minute. */
export function formatDuration(seconds) {
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  if (minutes === 0) return `${whole} s`;
  if (minutes < 60) return `${minutes} min ${whole % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Return a decision's class or value. */
export function formatDecision(decision) {
  if (decision.label) return formatName(decision.label);
  return decision.value?.toPrecision(3) ?? "no decision";
}
