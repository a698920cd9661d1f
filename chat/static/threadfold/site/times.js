// Shows times in the reader's own zone and in their browser's format.
const FORMATS = {
  day: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  minute: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }),
  second: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
};

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[data-to]")) {
    time.textContent = FORMATS[time.dataset.to].format(new Date(time.dateTime));
  }
}
