// Finding and building elements. Text only ever enters the page as text, never as HTML.

/** Return the first element that matches a CSS selector. */
export function $(selector) {
  return document.querySelector(selector);
}

/** Return a new element with these properties. Its children are elements or strings. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Set an element's text, unless it has that text: a screen reader would say it again. */
export function setText(selector, text) {
  const node = $(selector);
  if (node.textContent !== text) node.textContent = text;
}

/** Show a notice with this text, or hide it if the text is empty. */
export function notify(selector, text) {
  setText(selector, text);
  $(selector).hidden = !text;
}
