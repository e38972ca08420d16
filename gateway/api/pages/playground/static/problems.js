// A failed or unanswered question in the user's words, with the ways on from it.
import { chooseModel, modelThatSees } from "./models.js";
import { changeSetting } from "./settings.js";

// `actions` are the chat's: retry, edit, clear and leaveOutPictures.
export function explain({ error, model, settings }, actions) {
  const retryAfter = (change) => () => {
    change();
    actions.retry();
  };
  const edit = ["Edit", actions.edit];
  if (!error) return ["Stopped before the model answered.", [["Send again", actions.retry], edit]];
  switch (error.code) {
    case "content_filter":
      return ["Blocked: this looks like an advertisement. It is left out of the conversation.", [edit]];
    case "cannot_see": {
      const seeing = modelThatSees();
      const ways = [["Go on without pictures", retryAfter(actions.leaveOutPictures)]];
      if (seeing) ways.push([`Ask ${seeing.name}`, retryAfter(() => chooseModel(seeing.id))]);
      return [`${model} reads only text, and this conversation has a picture in it.`, [...ways, ["New chat", actions.clear]]];
    }
    case "context_length_exceeded": {
      const forget = ["Forget old turns", retryAfter(() => changeSetting("truncate", true))];
      const ways = [...(settings.truncation ? [] : [forget]), edit, ["New chat", actions.clear]];
      return [`The context is full. ${error.message}`, ways];
    }
    default:
      return [error.message, [["Try again", actions.retry], edit]];
  }
}
