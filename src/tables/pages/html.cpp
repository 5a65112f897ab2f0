#include "tables/pages/html.h"

#include <tensorlite/detail/outputs.h>

#include <cmath>

#include "core/fail.h"
#include "io/files.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail::page {
namespace {

constexpr std::size_t colours = 8;

// The series' colours are Okabe and Ito's, which the colour-blind can tell apart.
constexpr std::string_view style_sheet = R"(
:root{color-scheme:light dark;--page:#fff;--card:#f3f5f7;--ink:#1c2128;--soft:#57606a;
--line:#d8dee4;--blue:#0072b2;--good:0,114,178;--bad:213,94,0}
@media screen and (prefers-color-scheme:dark){:root{--page:#14181d;--card:#1f252c;--ink:#e6edf3;
--soft:#9da7b3;--line:#353d47;--blue:#3f9fe0;--good:63,159,224}}
.c0{--c:var(--blue)}.c1{--c:#e69f00}.c2{--c:#009e73}.c3{--c:#8b949e}.c4{--c:#cc79a7}
.c5{--c:#d55e00}.c6{--c:#8ccff5}.c7{--c:#b5a800}
*{box-sizing:border-box;print-color-adjust:exact;-webkit-print-color-adjust:exact}
body{margin:0 auto;padding:28px 20px;max-width:940px;background:var(--page);color:var(--ink);
font:15px/1.5 system-ui,-apple-system,"Segoe UI","Liberation Sans",sans-serif}
h1{font-size:26px;margin:0 0 4px}h2{font-size:18px;margin:34px 0 8px;break-after:avoid}
h1,p,li,figcaption{overflow-wrap:anywhere}p{margin:8px 0}.soft,figcaption{color:var(--soft);font-size:14px}
code{font:13px ui-monospace,"DejaVu Sans Mono",monospace;color:var(--soft)}
.tiles{display:flex;flex-wrap:wrap;gap:10px;margin:16px 0}
.tiles div{flex:1 1 110px;background:var(--card);border-radius:8px;padding:10px 14px;
color:var(--soft);font-size:13px}.tiles b{display:block;font-size:22px;color:var(--ink)}
.advice{background:var(--card);border-left:4px solid #e69f00;padding:10px 14px}
.pair{display:grid;grid-template-columns:repeat(auto-fill,minmax(300px,1fr));gap:12px 28px}
@media (min-width:700px){.pair{grid-template-columns:1fr 1fr}}
figure{margin:8px 0;min-width:0}figcaption{margin-top:6px}figure,tr,.tiles,.advice{break-inside:avoid}
.scroll{overflow-x:auto}svg{display:block;width:100%;height:auto}
svg text{fill:var(--soft);font-size:13px}svg .grid{stroke:var(--line)}
svg .guide{stroke:var(--soft);stroke-dasharray:4 4;fill:none}
svg .line{stroke:var(--c);stroke-width:2.2;stroke-linejoin:round;fill:none}
.wide .line.c0{stroke-width:1.3}
svg .marks{fill:var(--c)}svg .cloud{fill:var(--c);fill-opacity:.35}
.legend{display:flex;flex-wrap:wrap;gap:2px 18px;margin:6px 0;font-size:14px}
.key{display:inline-block;width:11px;height:11px;margin-right:6px;border-radius:3px;
background:var(--c)}
.bar{display:flex;height:26px;border-radius:5px;overflow:hidden}.bar i{background:var(--c)}
td .bar{height:12px;min-width:90px;border-radius:3px}
table{border-collapse:collapse;width:100%;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:5px 10px;border-bottom:1px solid var(--line);text-align:right}
th{color:var(--soft);font-weight:600}.left{text-align:left}.best{font-weight:700}
.score b{font-size:30px;line-height:1.25}
.score span{font-size:16px;font-weight:400;color:var(--soft)}
h3{font-size:16px;margin:18px 0 0;overflow-wrap:anywhere}
.bars td{white-space:nowrap}.bars .fill{width:60%}.bars .bar{min-width:60px}
.bars .name{width:30%;max-width:0;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.pair .bars .name{width:52%}.pair .bars .fill{width:36%}
.prose{grid-column:1/-1}.prose table.bars .name{width:72%}.prose table.bars .fill{width:22%}
td span{color:var(--soft)}
.centred{background:linear-gradient(var(--soft),var(--soft)) center/1px 100% no-repeat}
.gauge{position:relative;background:var(--card)}
.gauge b{position:absolute;top:-4px;bottom:-4px;border-left:2px solid var(--ink)}
.matrix{width:auto}.matrix th{overflow-wrap:anywhere;min-width:44px}
.matrix th:last-child{white-space:nowrap}.matrix .none{color:var(--line)}
.hit{background:rgba(var(--good),var(--a))}.miss{background:rgba(var(--bad),var(--a))}
@media (max-width:600px){.tiles div{flex-basis:40%}th,td{padding:5px}table{font-size:13px}
.score b{font-size:24px}.score span{display:block;font-size:14px}.bars .name{width:50%}.bars .fill{width:40%}.wide{min-width:700px}}
@media print{body{padding:0;font-size:13px}table{font-size:11px}.scroll{overflow:visible}
th,td{padding:3px 6px}.matrix th{min-width:0}.pair{grid-template-columns:1fr 1fr}}
)";

}  // namespace

std::string escape(std::string_view words, std::size_t most_bytes) {
  constexpr std::string_view special = "<>&\"'";
  std::string html;
  for (const char c : escaped(words, most_bytes)) {
    html += special.find(c) != std::string_view::npos ? text("&#{};", static_cast<int>(c))
                                                      : std::string(1, c);
  }
  return html;
}

std::string number(double value, int digits) {
  if (!std::isfinite(value)) {
    return "n/a";
  }
  const bool has_fraction =
      std::abs(value) < std::pow(10.0, digits) - 1 && value != std::round(value);
  if (has_fraction || std::abs(value) >= 1e15) {
    return text("{:.{}g}", value, digits);
  }
  std::string whole = text("{:.0f}", std::abs(value));
  for (auto position = std::ssize(whole) - 3; position > 0; position -= 3) {
    whole.insert(whole.begin() + position, ',');
  }
  return text("{}{}", value < 0 ? "-" : "", whole);
}

std::string compact(double value, int digits) {
  const double size = std::abs(value);
  if (size < 1e3 || !(size < 1e12)) {
    return number(value, digits);
  }
  return size < 1e6   ? number(value / 1e3, digits) + "k"
         : size < 1e9 ? number(value / 1e6, digits) + "M"
                      : number(value / 1e9, digits) + "G";
}

std::string percent(double share) {
  return std::isfinite(share) ? text("{:.1f}%", share * 100) : "n/a";
}

std::string colour(std::size_t index) { return text("c{}", index % colours); }

std::string legend(const std::vector<std::string>& words) {
  std::string html;
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (!words[index].empty()) {
      html += text(R"(<span><span class="key {}"></span>{}</span>)", colour(index),
                   escape(words[index]));
    }
  }
  return text("<div class=\"legend\">{}</div>\n", html);
}

std::string tiles(const std::vector<std::pair<std::string, std::string>>& words) {
  std::string html;
  for (const auto& [figure, name] : words) {
    html += text("<div><b>{}</b>{}</div>", escape(figure), escape(name));
  }
  return text("<div class=\"tiles\">{}</div>\n", html);
}

std::string paragraph(std::string_view words, std::string_view style) {
  return words.empty() ? "" : text("<p class=\"{}\">{}</p>\n", style, escape(words));
}

std::string section(std::string_view heading_words, std::string_view html) {
  return text("<section><h2>{}</h2>\n{}</section>\n", escape(heading_words), html);
}

std::string table(std::string_view rows_html, std::string_view style) {
  return text("<div class=\"scroll\"><table class=\"{}\">\n{}</table></div>\n", style, rows_html);
}

std::string name_cell(std::string_view words) {
  return text(R"(<td class="left name" title="{}">{}</td>)", escape(words, 300),
              words.empty() ? "<i>empty</i>" : escape(words, 100));
}

std::string meter(double share) {
  return text(R"(<div class="bar"><i class="c0" style="width:{:.1f}%"></i></div>)",
              share > 0 ? share * 100 : 0);
}

void save_page(const std::filesystem::path& path, std::string_view title_words,
               std::string_view html) {
  require_replaceable(path, Output::page);
  write_durably(path, text(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="generator" content="tensorlite">
<title>{0}</title>
<style>{1}</style></head>
<body><h1>{0}</h1>
{2}</body></html>
)",
                           escape(title_words), style_sheet, html));
}

}  // namespace tensorlite::detail::page
