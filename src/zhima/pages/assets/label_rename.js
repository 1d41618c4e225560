// The dialog that renames a label, or merges it into another.

function askToRename(old, renamed) {
  const message = html("p", { role: "alert" }), go = button(say("rename"), submit, { class: "primary" });
  let askedAbout = null, saving = false;

  function forgetQuestion() {
    [askedAbout, message.textContent, message.className, go.textContent] = [null, "", "", say("rename")];
  }
  const input = textBox(say("renameTitle", old), {
    value: old, maxlength: 200, input: forgetQuestion,
    keydown(event) {
      if (event.key !== "Enter" || isComposing(event)) return;
      event.preventDefault();
      if (!askedAbout) submit(event);
    },
  });
  const cancel = button(say("cancel"), () => dialog.close());
  const dialog = html("dialog", { "aria-label": say("renameTitle", old), close: () => dialog.remove() },
    html("h2", {}, say("renameTitle", old)), note(say("renameHelp")), input, message, html("div", { class: "actions" }, go, cancel));

  async function submit(event) {
    const name = input.value.trim();
    if (saving || !name || event.detail > 1) return; // a double click must not answer the question that it raised
    if (name === old) return dialog.close();
    saving = true;
    try {
      await ask("state"); // another tab may have added the name
      const other = labelNames().find((x) => x !== old && labelKey(x) === labelKey(name));
      if (other && other !== askedAbout) {
        [askedAbout, message.className] = [other, ""];
        [message.textContent, go.textContent] = [say("mergeQuestion", old, other), say("merge")];
        return cancel.focus();
      }
      await ask("rename", { old, new: name });
      dialog.close();
      renamed();
    } catch (failure) {
      message.className = "alarm";
      message.textContent = `${say("nameNotSaved")} ${reasonOf(failure)}`;
    } finally {
      saving = false;
    }
  }

  main.appendChild(dialog).showModal();
  input.select();
}
