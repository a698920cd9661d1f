// Escape skips the open question, unless the key has something else to do.
function hasOtherWork(event) {
  const inAField = event.target.matches("textarea, select, input:not([type=checkbox])");
  const inAnEmptyAnswerBox = event.target.matches("#composer textarea, .own-words textarea") && !event.target.value;
  const somethingToClose = event.target.closest("details[open]") ?? document.querySelector(".menu[open], .edit[open], :popover-open");
  const begunAnswer = document.querySelector(".question.open :is(:checked, textarea:not(:placeholder-shown))");
  return event.isComposing || event.repeat || somethingToClose || begunAnswer || (inAField && !inAnEmptyAnswerBox);
}

// While capturing, to see what is open before another listener closes it.
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !hasOtherWork(event)) document.querySelector(".question.open [name=skip]")?.click();
}, { capture: true });
