"""What the tests of HTML pages share."""

HOSTILE = "</title></style></svg>\"'><img src=x.png onerror=alert(1)><script>alert(2)</script>&amp;{0}]]>"

# The least WCAG contrast ratio of any visible text against the card that it is on.
LEAST_CONTRAST = """() => {
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const section = document.querySelector("section");
  const back = luminance(section ? getComputedStyle(section).backgroundColor
                                 : getComputedStyle(document.querySelector(".card")).fill);
  const ratios = [...document.querySelectorAll("text, p, h2, td, th, li, dd, .badge:not(.fail)")]
    .map((each) => luminance(getComputedStyle(each).color) / back).map((ratio) => Math.max(ratio, 1 / ratio));
  return {back, least: Math.min(...ratios), count: ratios.length};
}"""

# Labels that leave their chart, or that cover another of their kind.
MISPLACED = """() => [...document.querySelectorAll("svg.chart")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const labels = [...chart.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
  const cover = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  return labels.filter(([text, box]) => box.left < frame.left || box.right > frame.right ||
      labels.some(([other, theirs]) => other !== text && cover(box, theirs)))
    .map(([text]) => text.textContent);
})"""
