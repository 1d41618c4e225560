// What the heads of pretraining say: the candidates for each mask, and whether one text follows the other.

function headCards({ masks = [], next_sentence: follows }) {
  const cards = masks.map((candidates, i) =>
    figure(masks.length > 1 ? `Mask ${i + 1}` : "The mask", "The likeliest tokens in its place.",
      (room) => bars(room, candidates)));
  if (follows != null) {
    cards.push(figure("Next sentence", "The chance that the second text follows the first.",
      (room) => bars(room, [["Follows", follows], ["Does not", 1 - follows]])));
  }
  return cards.length > 0 && columns(cards);
}
