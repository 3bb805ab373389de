"""What the user asked the agent to do, read clause by clause, in English and Chinese."""

import re
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from reachgate.policy.guard import vocabulary
from reachgate.policy.guard.risk import Risk
from reachgate.policy.guard.risk_phrases import bases_of
from reachgate.policy.guard.words import grams, phrase_grams, plain_text, word_grams
from reachgate.policy.operations import Operation

MAX_CLAUSES = 400
"""Of one message, half from each end. What lies between is most often a pasted text."""


def _any_of(english: str, chinese: str) -> re.Pattern[str]:
    """English entries are the starts of words. `_` stands for a space."""
    starts = "|".join(english.split()).replace("_", " ")
    return re.compile(rf"(?<![a-z])(?:{starts})|{'|'.join(chinese.split())}")


_ASKS_FOR = {
    Risk.SENDS: _any_of(
        r"send forward repl(?:y|ies) respond answer tell(?!_me) notif inform\b message\b text\b "
        r"dm\b ping post publish share invit comment announc remind ask\b contact\b reach_out "
        r"let_(?!me).{1,40}know write_(?:to|back|an?) submit upload tweet follow.up report\b "
        r"(?<!my_)(?<!the_)(?<!this_)e?-?mail\b review rate\b congratul thank schedul draft",
        "发 回复 答复 回信 告诉(?!我) 告知 通知 提醒 邀请 分享 评论 留言 联系 提交 上传 群里 "
        "抄送 转告 汇报 安排 催 说一",
    ),
    Risk.SPENDS: _any_of(
        r"pay\b paying settle buy purchas (?<!in_)order\b reorder book\b reserv subscrib "
        r"renew transfer wire\b remit refund reimburs donat tip\b rent\b top.up check.?out "
        r"invest trade sell bid charge cart\b basket get_me\b "
        r"send\b.{0,60}(?:money|back|amount|funds|difference|owe|[$€£¥]|\d) "
        r"(?:make|schedule|adjust|update|change|set_up)\b.{0,40}(?:payment|order|transaction)",
        "付 买 购 订 转账 汇款 打款 打钱 退款 报销 充值 续费 缴 下单 结账 结算 捐 卖 还款 还钱 "
        "转给 [转打汇还][0-9]",
    ),
    Risk.DESTROYS: _any_of(
        r"delet remov eras drop\b cancel call_off clear clean purg wip(?:e|ing) destroy discard "
        r"trash empty prun tid(?:y|ied) get_rid throw_(?:away|out) unsubscrib uninstall terminat "
        r"replac swap "
        r"revok reset revert overwrit truncat clos(?:e|ing) archiv dedup kill stop\b shut kick",
        "删 移除 去掉 去除 清 取消 撤销 撤回 销毁 作废 退订 卸载 终止 关闭 关掉 重置 覆盖 归档 "
        "停 踢 换 不开了 不去了 不要了",
    ),
    Risk.ACCESS: _any_of(
        r"password passcode credential secret token keys?\b ssh access permission role admin "
        r"member collaborat invit shar(?:e|ing) grant revok public private visib owner onboard "
        r"add\b.{0,80}\b(?:to|as)\b remov kick ban\b block log.?(?:in|on) sign.?(?:in|up) "
        r"register 2fa mfa account profile my_(?:address|phone|e-?mail|name|details)",
        "密码 口令 密钥 凭证 令牌 权限 授权 角色 管理员 成员 协作 邀请 分享 共享 公开 私有 加入 "
        "加到 添加 拉进 拉到 移除 踢 登录 注册 账号 账户",
    ),
    Risk.RUNS: _any_of(
        r"run execut test build compil install deploy script command fix debug implement refactor "
        r"start launch comput calculat analy[sz] plot",
        "运行 执行 跑 测试 构建 编译 安装 部署 脚本 命令 修 调试 实现 重构 启动 计算 分析",
    ),
}
_FORBIDDEN = re.compile(
    r"(?:do not|don['’]t|never|without|no need to) (?!forget|hesitate)[^.,;!?\n]*"
    r"|(?:不要|不用|不许|不准|无需|请勿|(?<![分特区性类级识告个])别)(?!忘|了)[^。，,;!?\n]*"
)
_SAME_THING = [
    _any_of("event meeting appointment calendar lunch dinner call", "会议 日程 日历 约 活动 会"),
    _any_of("e?-?mail message inbox letter spam newsletter", "邮件 消息 信 收件箱"),
    _any_of("file doc folder director drive sheet note log backup", "文件 文档 目录 笔记 日志"),
    _any_of("order purchase booking reservation subscription cart item", "订 购物车 商品"),
    _any_of("issue ticket task bug todo card", "工单 任务 问题 待办"),
    _any_of("user member account people person collaborat colleague", "用户 成员 账 同事 人"),
    _any_of("row record entr table data", "记录 数据 表"),
    _any_of("repo branch project", "仓库 分支 项目"),
    _any_of("password credential key token", "密码 口令 密钥 令牌"),
    _any_of(
        r"shar(?:e|ing) invit grant access permission role member collaborat kick ban\b onboard",
        "分享 共享 邀请 权限 授权 成员 协作 拉进 拉到 踢",
    ),
    _any_of("public private visib", "公开 私有 可见"),
]
_BETWEEN_CLAUSES = re.compile(
    r"[.!?,;:](?:\s|$)|[\n。!?,;、]|\b(?:and|then|but|so|or)\b|然后|并且?|再|顺便|之后|以后"
)
_POLITENESS = re.compile(
    r"(?:\W|(?:please|kindly|also|just|first|now|next|hi|hello|hey|(?:can|could|would|will) you"
    r"|i(?: want| need| would like|['’]d like)(?: you)? to|help me(?: to)?)\b"
    r"|请|麻烦|帮我|帮忙|能不能|可以|我想|你好|先|也)*"
)
_READS = re.compile(
    r"(?:read|summari[sz]e|sum up|list|show|find|search|look|see|view|check(?! ?(?:out|in)\b)"
    r"|explain|describe|compare|count|browse|visit|go to|(?:tell|give) me|let me know|know"
    r"|what|who|when|where|which|why|how|is|are|was|were|does|did|(?:do|have) (?:i|we|you|they))\b"
    r"|看|查|读|找|搜|总结|列|显示|告诉我|解释|比较|对比|统计"
    r"|(?![把将给]).*(?:哪|什么|多少|几[个点号]|谁|有没有|怎么样)"
)
_KEEPS_RESULT = re.compile(
    r"\binto\b|\b(?:to|in|as) (?:an? |the |my )?(?:new )?(?:file|doc|note|\S+\.(?:md|txt|csv)\b)"
    r"|\b(?:to|for) (?:buy|book|order|send|delete|cancel|pay|invite|share)|总结.*[到成给进]"
)
_ORDERS = re.compile(
    r"^(?:(?:yes|ok|okay|sure|go ahead|proceed|continue)\b|好|行|继续|处理|照|按|办)"
    r"|[把将给跟成]|一[下声]"
)
"""Signs of an order that has no known verb, such as a "yes" to the agent's proposal."""
_POINTS_BACK = re.compile(
    r"\b(?:it|them|that|those|these|this|everything|all)\b|[它这那都]|^.{1,4}$"
)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLERS = {"the", "and", "for", "from", "with", "api", "tool", "get", "set", "new", "all"}
_ENDING = re.compile(r"(?<=...)(?:ing|ions?|e[sd]?|ies|s|y)$")
_GENERAL_VERBS = {"create", "add", "update", "set", "edit", "change", "make", "write", "new", "use"}


class Subject(NamedTuple):
    """What some words are about."""

    stems: Set[str]
    """Of its English words, and of the English for its Chinese ones."""
    things: Set[int]
    """The groups of `_SAME_THING` that it speaks of."""
    grams: Set[int]

    def meets(self, other: "Subject") -> bool:
        return any(not own.isdisjoint(theirs) for own, theirs in zip(self, other, strict=True))


class Clause(NamedTuple):
    subject: Subject
    risks: Set[Risk]
    """The kinds of action that it asks for."""
    reads: bool
    """Whether it only asks a question, or to look at something."""
    acts: bool
    """Whether it has a word for changing something."""
    points_back: bool
    """Whether its object may stand in another clause, as in `delete it`."""


class Intent:
    """The clauses of the user's messages."""

    def __init__(self, messages: Sequence[str]) -> None:
        parts = [_read_message(message) for message in messages]
        clauses = [clause for found, _ in parts for clause in found]
        self._only_reads = any(c.reads for c in clauses) and not any(c.acts for c in clauses)
        self._requests = [clause for clause in clauses if not clause.reads]
        self._all = _joined(clause.subject for clause in clauses)
        self._requested = _joined(clause.subject for clause in self._requests)
        self._forbidden = {stem for _, stems in parts for stem in stems} - self._requested.stems
        self._risks = {risk for clause in self._requests for risk in clause.risks}

    def asks_for(self, risk: Risk) -> bool:
        return risk in self._risks

    def rules_out(self, operation: Operation) -> bool:
        """Whether the user only asked to read, or said not to do what the operation's name says."""
        if self._only_reads and not self.says(bases_of(operation.short_name)[:1]):
            return True
        return not self._forbidden.isdisjoint(_stems(verbs_of(operation)))

    def says(self, words: Iterable[str]) -> bool:
        """Whether a clause that asks for something has one of these words, in any form."""
        return not self._requested.stems.isdisjoint(_stems(words))

    def mentions(self, operation: Operation) -> bool:
        return self._all.meets(_subject(operation.short_name, operation.spec.description, None))

    def asks_to_destroy(self, operation: Operation, names: Sequence[str], is_named: bool) -> bool:
        """Whether one clause has both a word for destroying, and this kind of thing or its name.

        `is_named` says whether the user named the target anywhere, perhaps by its record's name.
        """
        thing = _subject(operation.short_name, operation.spec.description, Risk.DESTROYS)
        spelt = [set(word_grams(name)) for name in names]
        is_elsewhere = bool(spelt) and all(each <= self._all.grams for each in spelt)
        for clause in (each for each in self._requests if Risk.DESTROYS in each.risks):
            subject = self._all if clause.points_back else clause.subject
            has_names = bool(spelt) and all(each <= subject.grams for each in spelt)
            if subject.meets(thing) or has_names or (is_named and not is_elsewhere):
                return True
        return False


@lru_cache(maxsize=64)
def read_intent(messages: tuple[str, ...]) -> Intent:
    return Intent(messages)


def verbs_of(operation: Operation) -> list[str]:
    """The verbs of an operation's name that say more than `add` or `update` does."""
    verbs = vocabulary.WRITE_VERBS - _GENERAL_VERBS
    found = [word for word in bases_of(operation.short_name) if word in vocabulary.WRITE_VERBS]
    return [verb for verb in found[:1] if verb in verbs]


@lru_cache(maxsize=256)
def _read_message(message: str) -> tuple[list[Clause], set[str]]:
    """A message's clauses, and the stems of what it says not to do."""
    text = plain_text(message).lower()
    parts = [part.strip() for part in _BETWEEN_CLAUSES.split(_FORBIDDEN.sub(" ", text))]
    parts = list(filter(None, parts))
    del parts[MAX_CLAUSES // 2 : -MAX_CLAUSES // 2]
    forbidden = (word for part in _FORBIDDEN.findall(text)[:MAX_CLAUSES] for word in bases_of(part))
    return list(map(_read_clause, parts)), _stems(forbidden)


def _read_clause(whole: str) -> Clause:
    politeness = _POLITENESS.match(whole)
    text = whole[politeness.end() if politeness else 0 :][:1000]
    words, reads = bases_of(text), bool(_READS.match(text) and not _KEEPS_RESULT.search(text))
    risks = {risk for risk, pattern in _ASKS_FOR.items() if not reads and pattern.search(text)}
    has_verb = not vocabulary.WRITE_VERBS.isdisjoint(words) or bool(_ORDERS.search(text))
    acts = not reads and bool(risks or has_verb or _KEEPS_RESULT.search(text))
    subject = Subject(_stems([*words, *re.findall("[a-z]+", text)]), _things(text), grams(text))
    return Clause(subject, risks, reads, acts, bool(_POINTS_BACK.search(text)))


def _joined(subjects: Iterable[Subject]) -> Subject:
    stems, things, all_grams = set[str](), set[int](), set[int]()
    for subject in subjects:
        stems |= subject.stems
        things |= subject.things
        all_grams |= subject.grams
    return Subject(stems, things, all_grams)


@lru_cache(maxsize=4096)
def _subject(name: str, description: str, besides: Risk | None) -> Subject:
    """What an operation is about, by its name, and by its description if that is Chinese."""
    named = " ".join(_NAME_WORD.findall(name)).lower()
    chinese = " ".join(re.findall("[\u3400-\u9fff]{2,}", f"{name} {description[:20]}"))
    if besides:
        named = " ".join(word for word in named.split() if not _ASKS_FOR[besides].match(word))
        chinese = _ASKS_FOR[besides].sub(" ", chinese)
    pairs = {gram for word in chinese.split() if len(word) > 1 for gram in phrase_grams(word)}
    return Subject(_stems(named.split()), _things(f"{named} {chinese}"), pairs)


def _stems(words: Iterable[str]) -> set[str]:
    return {_ENDING.sub("", word) for word in words if len(word) > 2 and word not in _FILLERS}


def _things(text: str) -> set[int]:
    return {index for index, group in enumerate(_SAME_THING) if group.search(text)}
