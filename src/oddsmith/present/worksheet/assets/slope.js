// The slope control. A slope of k is the curve at slope 1 seen k times as wide, so only the view changes.

const slider = document.getElementById("slope-slider");
const slopeBox = document.getElementById("slope");
const view = document.getElementById("chosen-curve").viewBox.baseVal;
const fullWidth = view.width;

function drawSlope(slope) {
  view.width = fullWidth * slope;
  view.x = -view.width / 2;
  slider.setAttribute("aria-valuetext", slope);
}

function typedSlope() {
  return Math.min(Math.max(Number(slopeBox.value), Number(slopeBox.min)), Number(slopeBox.max));
}

// The slider moves in powers of ten: nearly all of the visible change comes before a slope of 30.
slider.addEventListener("input", () => {
  slopeBox.value = Number((10 ** slider.value).toPrecision(2));
  drawSlope(typedSlope());
});
slopeBox.addEventListener("input", () => {
  slider.value = Math.log10(typedSlope());
  drawSlope(typedSlope());
});
slopeBox.addEventListener("change", () => (slopeBox.value = typedSlope()));
drawSlope(1);
