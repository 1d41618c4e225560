// What makes a page hard to read at its present width, as a list of sentences.
() => {
  const faults = [], all = (selector) => [...document.querySelectorAll(selector)].filter((x) => x.checkVisibility());
  const fault = (element, problem) =>
    faults.push(`${element.closest("section")?.ariaLabel}: ${problem}: ${element.textContent.slice(0, 40)}`);
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push("The page scrolls sideways.");
  if (document.querySelector("img")) faults.push("A user's text became markup.");
  faults.push(...(document.querySelector("main").innerText.match(/.*(undefined|null|NaN|Infinity|\[object ).*/g) ?? []));

  for (const element of all("main *").filter((x) => [...x.childNodes].some((node) => node.data?.trim()))) {
    const { a = 1, b = 0 } = element.getScreenCTM?.() ?? {}; // a drawing that is scaled takes its text along
    const size = parseFloat(getComputedStyle(element).fontSize) * Math.hypot(a, b);
    if (size < 10) fault(element, `text of ${size} px`);
  }
  for (const text of all("svg text")) {
    const own = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
    if (own.left < frame.left - 1 || own.right > frame.right + 1) fault(text, "cut off");
  }
  for (const view of all(".scroll")) {
    const sideways = view.scrollWidth > view.clientWidth;
    if (sideways !== view.parentElement.querySelector(".cue").innerText.includes("sideways")) fault(view, "a wrong cue to scroll");
  }
  for (const cell of all("th, td")) if (cell.scrollWidth > cell.clientWidth) fault(cell, "runs over its neighbour");
  for (const text of all("td p")) {
    const width = text.parentElement.offsetWidth;
    if (text.offsetHeight > 30 && width < 200) fault(text, `crushed into ${width} px`);
  }
  return faults;
}
