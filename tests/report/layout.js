// What is wrong with the layout of a page, as a list of complaints.
() => {
  const complaints = [];
  const say = (what, node) => complaints.push(`${what}: ${node.textContent.trim().slice(0, 50)}`);
  const rectsOf = (node, start, end) => {
    const range = document.createRange();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((rect) => rect.width > 0.5);
  };
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) complaints.push("the page scrolls sideways");

  const lines = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const parent = node.parentElement;
    if (!node.data.trim() || !parent.checkVisibility()) continue;
    const box = parent.closest("button, td, th, article, aside, li, body").getBoundingClientRect();
    // Word by word, as a space may hang over the end of a line.
    const runs = [...node.data.matchAll(/\S+/g)];
    for (const rect of runs.flatMap((run) => rectsOf(node, run.index, run.index + run[0].length))) {
      lines.push({ node, rect });
      if (rect.left < box.left - 1 || rect.right > box.right + 1) say("spills sideways", node);
      if (rect.top < box.top - 3 || rect.bottom > box.bottom + 3) say("spills up or down", node);
      if (rect.right > width + 1 && !parent.closest(".scroller")) say("off the page", node);
    }
    for (const word of node.data.matchAll(/(?<![\p{L}\p{N}])\p{L}{2,14}(?![\p{L}\p{N}])/gu)) {
      const tops = rectsOf(node, word.index, word.index + word[0].length).map((rect) => rect.top);
      if (Math.max(...tops) - Math.min(...tops) > 4) say("breaks inside a word", node);
    }
  }

  // A line's box is taller than its letters, so only the middle halves must keep apart.
  const middle = ({ top, height }) => [top + height / 4, top + (3 * height) / 4];
  lines.sort((first, second) => first.rect.top - second.rect.top);
  lines.forEach((one, place) => {
    for (let next = place + 1; lines[next]?.rect.top < one.rect.bottom; next += 1) {
      const other = lines[next];
      const [ours, theirs] = [middle(one.rect), middle(other.rect)];
      const down = Math.min(ours[1], theirs[1]) - Math.max(ours[0], theirs[0]);
      const across = Math.min(one.rect.right, other.rect.right) - Math.max(one.rect.left, other.rect.left);
      const cells = [one, other].map(({ node }) => node.parentElement.closest("td, th"));
      const leastGap = cells[0] && cells[1] && cells[0] !== cells[1] ? 1.5 : -1;
      if (down > 0 && across > -leastGap) say(`runs into "${other.node.data.trim()}"`, one.node);
    }
  });

  for (const box of document.body.querySelectorAll("*")) {
    const overflows = box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1;
    const clips = getComputedStyle(box).overflow !== "visible" && !box.matches("input, img, svg");
    if (!(box.checkVisibility() && overflows && clips)) continue;
    const sign = box.matches(".scroller") && box.previousElementSibling;
    if (!sign?.checkVisibility?.()) say("hidden without a sign", box);
  }
  return [...new Set(complaints)];
}
